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

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t max_dimensions = 64;

/// By DataType.
constexpr std::array<std::string_view, 10> type_codes{"f2", "V2", "f4", "f8", "i1",
                                                      "u1", "i4", "u4", "i8", "u8"};

[[noreturn]] void fail(const std::string& file, std::string message, std::string help = {}) {
  throw UsageError(Diagnostic{
      .place = FileLocation(file), .message = std::move(message), .help = std::move(help)});
}

/// The header is a Python dictionary with three keys.
class Header {
 public:
  Header(std::string_view text, const std::string& file) : text_(text), file_(file) {}

  /// Such as "<f4".
  std::string_view type_code() const {
    const std::string_view value = after("descr");
    const std::size_t end = value.empty() ? std::string_view::npos : value.find(value[0], 1);
    if (end == std::string_view::npos || (value[0] != '\'' && value[0] != '"'))
      fail(file_, "its elements are not plain numbers");
    return value.substr(1, end - 1);
  }

  bool fortran_order() const {
    const std::string_view value = after("fortran_order");
    if (!value.starts_with("True") && !value.starts_with("False"))
      fail(file_, "its fortran_order is not True or False");
    return value.starts_with("True");
  }

  std::vector<std::int64_t> shape() const {
    std::string_view value = after("shape");
    if (!value.starts_with('(') || value.find(')') == std::string_view::npos)
      fail(file_, "its shape is not a tuple");
    value = value.substr(1, value.find(')') - 1);
    std::vector<std::int64_t> sizes;
    while (!trim(value).empty()) {
      std::string_view item = trim(value.substr(0, value.find(',')));
      value.remove_prefix(std::min(value.find(','), value.size() - 1) + 1);
      if (item.ends_with('L')) item.remove_suffix(1);  // as Python 2 wrote them
      const std::int64_t size = parse_integer(item).value_or(-1);
      if (size < 0 || sizes.size() == max_dimensions)
        fail(file_, fmt::format("its shape is not a tuple of up to {} sizes", max_dimensions));
      sizes.push_back(size);
    }
    return sizes;
  }

 private:
  std::string_view after(std::string_view key) const {
    const std::size_t colon = text_.find(':', text_.find(key));
    if (colon == std::string_view::npos) fail(file_, fmt::format("its header has no '{}'", key));
    return trim(text_.substr(colon + 1));
  }

  std::string_view text_;
  const std::string& file_;
};

/// Where the header starts and ends.
std::pair<std::size_t, std::size_t> find_header(std::string_view contents,
                                                const std::string& file) {
  if (!contents.starts_with(magic))
    fail(file, contents.empty() ? "the file is empty" : "this is not a .npy file",
         "write it with numpy.save");
  const std::size_t length_at = magic.size() + 2;
  const int version = contents.size() > length_at ? contents[magic.size()] : 1;
  if (version < 1 || version > 3) fail(file, fmt::format("version {} of .npy is unknown", version));
  const std::size_t start = length_at + (version == 1 ? 2 : 4);
  std::uint32_t length = 0;
  if (contents.size() >= start) std::memcpy(&length, &contents[length_at], start - length_at);
  if (contents.size() < start + length) fail(file, "the file ends within its header");
  return {start, start + length};
}

void to_c_order(Tensor& tensor) {
  const std::size_t size = size_of(tensor.type);
  std::vector<std::int64_t> strides;  // of the Fortran order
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
  const Header header(std::string_view(contents).substr(start, end - start), file);
  std::string_view code = header.type_code();
  const bool big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  const auto* known = std::ranges::find(type_codes, code);
  if (known == type_codes.end())
    fail(file, fmt::format("its type, '{}', is not supported", code.substr(0, 16)),
         fmt::format("convert it to one of {}", fmt::join(data_type_names, ", ")));
  Tensor tensor{.type = static_cast<DataType>(known - type_codes.begin()), .shape = header.shape()};
  const bool fortran_order = header.fortran_order();

  const int size = size_of(tensor.type);
  double needed = std::ranges::count(tensor.shape, 0) > 0 ? 0 : size;  // a double cannot wrap
  for (const std::int64_t extent : tensor.shape) needed *= static_cast<double>(extent);
  if (needed != static_cast<double>(contents.size() - end))
    fail(file, fmt::format("its shape needs {:.0f} bytes of data, but it has {}", needed,
                           contents.size() - end));
  tensor.bytes = std::move(contents.erase(0, end));

  if (big_endian)
    for (auto element = tensor.bytes.begin(); element != tensor.bytes.end(); element += size)
      std::reverse(element, element + size);
  if (fortran_order && needed > 0) to_c_order(tensor);
  return tensor;
}

Tensor read_npy(const std::string& path) {
  constexpr std::int64_t largest_file = std::int64_t{1} << 40;
  return parse_npy(read_file(path, largest_file), path);
}

std::string npy_header(const Tensor& tensor) {
  constexpr std::size_t alignment = 64;
  constexpr std::size_t preamble = magic.size() + 4;
  std::string text =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  size_of(tensor.type) == 1 ? '|' : '<', type_codes[static_cast<int>(tensor.type)],
                  fmt::join(tensor.shape, ", "), tensor.shape.size() == 1 ? "," : "");
  text.append(alignment - 1 - (preamble + text.size()) % alignment, ' ').push_back('\n');
  return std::string(magic) +
         std::string{1, 0, static_cast<char>(text.size()), static_cast<char>(text.size() >> 8)} +
         text;
}

}  // namespace tutti
