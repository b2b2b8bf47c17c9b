#include <tutti/dsl/error.h>
#include <tutti/dsl/support/files.h>
#include <tutti/dsl/support/text.h>
#include <tutti/tools/workload/npy.h>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace tutti {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";
constexpr std::size_t max_npy_dimensions = 64;

/// Indexed by DataType.
constexpr std::array<std::string_view, data_type_names.size()> npy_type_codes{
    "f2", "V2", "f4", "f8", "i1", "u1", "i4", "u4",
    "i8", "u8", "b1", "i2", "V1", "V1", "c8", "c16"};

[[noreturn]] void reject_npy(const std::string& file, std::string message, std::string help = {}) {
  throw UsageError(Diagnostic{
      .place = FileLocation(file), .message = std::move(message), .help = std::move(help)});
}

/// Parses the header, which is a Python dictionary literal with three keys.
class NpyHeaderParser {
 public:
  NpyHeaderParser(std::string_view text, const std::string& file) : text_(text), file_(file) {}

  /// Returns the type code, such as "<f4".
  std::string_view type_code() const {
    const std::string_view value = value_of("descr");
    const std::size_t end = value.empty() ? std::string_view::npos : value.find(value[0], 1);
    if (end == std::string_view::npos || (value[0] != '\'' && value[0] != '"'))
      reject_npy(file_, "its elements are not plain numbers");
    return value.substr(1, end - 1);
  }

  bool fortran_order() const {
    const std::string_view value = value_of("fortran_order");
    if (!value.starts_with("True") && !value.starts_with("False"))
      reject_npy(file_, "its fortran_order is not True or False");
    return value.starts_with("True");
  }

  std::vector<std::int64_t> shape() const {
    std::string_view value = value_of("shape");
    if (!value.starts_with('(') || value.find(')') == std::string_view::npos)
      reject_npy(file_, "its shape is not a tuple");
    value = value.substr(1, value.find(')') - 1);
    std::vector<std::int64_t> sizes;
    while (!trim(value).empty()) {
      std::string_view item = trim(value.substr(0, value.find(',')));
      value.remove_prefix(std::min(value.find(','), value.size() - 1) + 1);
      if (item.ends_with('L')) item.remove_suffix(1);  // Python 2 wrote longs as "3L".
      const std::int64_t size = parse_integer(item).value_or(-1);
      if (size < 0 || sizes.size() == max_npy_dimensions)
        reject_npy(file_,
                   fmt::format("its shape is not a tuple of up to {} sizes", max_npy_dimensions));
      sizes.push_back(size);
    }
    return sizes;
  }

 private:
  std::string_view value_of(std::string_view key) const {
    const std::size_t colon = text_.find(':', text_.find(key));
    if (colon == std::string_view::npos)
      reject_npy(file_, fmt::format("its header has no '{}'", key));
    return trim(text_.substr(colon + 1));
  }

  std::string_view text_;
  const std::string& file_;
};

/// Returns the offsets at which the header starts and ends.
std::pair<std::size_t, std::size_t> find_header(std::string_view contents,
                                                const std::string& file) {
  if (!contents.starts_with(npy_magic))
    reject_npy(file, contents.empty() ? "the file is empty" : "this is not a .npy file",
               "write it with numpy.save");
  const std::size_t length_offset = npy_magic.size() + 2;
  const int version = contents.size() > length_offset ? contents[npy_magic.size()] : 1;
  if (version < 1 || version > 3)
    reject_npy(file, fmt::format("version {} of .npy is unknown", version));
  const std::size_t start = length_offset + (version == 1 ? 2 : 4);
  std::uint32_t length = 0;
  if (contents.size() >= start)
    std::memcpy(&length, &contents[length_offset], start - length_offset);
  if (contents.size() < start + length) reject_npy(file, "the file ends within its header");
  return {start, start + length};
}

/// Returns an empty tensor with the type that `code`, such as "f4" or "M8[ns]", stands for.
Tensor tensor_of_type(std::string_view code, const std::string& file) {
  if (const auto* known = std::ranges::find(npy_type_codes, code); known != npy_type_codes.end())
    return {static_cast<DataType>(known - npy_type_codes.begin())};
  using enum DataType;
  constexpr std::array<std::pair<std::string_view, DataType>, 7> others{{{"u2", i16},
                                                                         {"M8", i64},
                                                                         {"m8", i64},
                                                                         {"V4", u32},
                                                                         {"V8", u64},
                                                                         {"V16", c128},
                                                                         {"f16", c128}}};
  const std::string_view unit = code.substr(std::min(code.find('['), code.size()));
  const auto* other = std::ranges::find(others, code.substr(0, code.size() - unit.size()),
                                        &std::pair<std::string_view, DataType>::first);
  if (other == others.end() || unit.size() > 16 ||
      unit.find_first_not_of("[]0123456789YMWDhmsunpfa") != std::string_view::npos)
    reject_npy(file, fmt::format("its type, '{}', is not supported", code.substr(0, 16)),
               "view it as a type of numbers");
  return {.type = other->second, .opaque_type = std::string(code)};
}

void to_c_order(Tensor& tensor) {
  const std::size_t size = size_of(tensor.type);
  std::vector<std::int64_t> strides;  // In Fortran order, in elements.
  for (std::int64_t stride = 1; const std::int64_t extent : tensor.shape)
    strides.push_back(std::exchange(stride, stride * extent));

  std::string bytes(tensor.bytes.size(), 0);
  std::vector<std::int64_t> index(tensor.shape.size());
  for (std::int64_t to = 0, from = 0; to < tensor.count(); ++to) {
    std::memcpy(&bytes[to * size], &tensor.bytes[from * size], size);
    for (std::size_t axis = index.size(); axis-- > 0;) {
      from += strides[axis];
      if (++index[axis] < tensor.shape[axis]) break;
      from -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
  tensor.bytes = std::move(bytes);
}

}  // namespace

Tensor parse_npy(std::string contents, const std::string& file) {
  const auto [start, end] = find_header(contents, file);
  const NpyHeaderParser header(std::string_view(contents).substr(start, end - start), file);
  std::string_view code = header.type_code();
  const bool big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  Tensor tensor = tensor_of_type(code, file);
  tensor.shape = header.shape();
  const bool fortran_order = header.fortran_order();

  const int size = size_of(tensor.type);
  // A double, so that the product cannot wrap around.
  double needed = std::ranges::count(tensor.shape, 0) > 0 ? 0 : size;
  for (const std::int64_t extent : tensor.shape) needed *= static_cast<double>(extent);
  if (needed != static_cast<double>(contents.size() - end))
    reject_npy(file, fmt::format("its shape needs {:.0f} bytes of data, but it has {}", needed,
                                 contents.size() - end));
  tensor.bytes = std::move(contents.erase(0, end));

  const int component_size =
      tensor.opaque_type.empty() ? size_of(component_type(tensor.type)) : size;
  if (big_endian)
    for (auto first = tensor.bytes.begin(); first != tensor.bytes.end(); first += component_size)
      std::reverse(first, first + component_size);
  if (fortran_order && needed > 0) to_c_order(tensor);
  return tensor;
}

Tensor read_npy(const std::string& path) {
  constexpr std::int64_t max_file_bytes = std::int64_t{1} << 40;
  return parse_npy(read_file(path, max_file_bytes), path);
}

std::string npy_header(const Tensor& tensor) {
  constexpr std::size_t alignment = 64;
  constexpr std::size_t preamble = npy_magic.size() + 4;
  std::string text =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  size_of(tensor.type) == 1 ? '|' : '<',
                  tensor.opaque_type.empty() ? npy_type_codes[static_cast<int>(tensor.type)]
                                             : tensor.opaque_type,
                  fmt::join(tensor.shape, ", "), tensor.shape.size() == 1 ? "," : "");
  text.append(alignment - 1 - (preamble + text.size()) % alignment, ' ').push_back('\n');
  return std::string(npy_magic) +
         std::string{1, 0, static_cast<char>(text.size()), static_cast<char>(text.size() >> 8)} +
         text;
}

}  // namespace tutti
