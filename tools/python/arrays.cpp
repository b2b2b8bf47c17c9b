#include <tutti/runtime/comm/backends.h>
#include <tutti/runtime/common/opaque_type.h>
#include <tutti/tools/python/arrays.h>

#include <fmt/format.h>
#include <sys/mman.h>

#include <memory>

namespace tutti::python {
namespace {

namespace nb = nanobind;
using Array = nb::ndarray<nb::ro>;

std::optional<DataType> find_type(nb::dlpack::dtype dtype) {
  using enum nb::dlpack::dtype_code;
  // Indexed by DataType.
  constexpr std::array codes{Float,         Bfloat,      Float,   Float,  Int,  UInt,
                             Int,           UInt,        Int,     UInt,   Bool, Int,
                             Float8_E4M3FN, Float8_E5M2, Complex, Complex};
  static_assert(codes.size() == data_type_names.size());
  for (std::size_t index = 0; index < codes.size(); ++index)
    if (const auto type = static_cast<DataType>(index);
        dtype.code == static_cast<int>(codes[index]) && dtype.bits == 8 * size_of(type) &&
        dtype.lanes == 1)
      return type;
  return std::nullopt;
}

bool is_contiguous(const Array& array) {
  std::int64_t stride = 1;
  for (std::size_t dim = array.ndim(); dim-- > 0 && array.size() > 0;) {
    if (array.shape(dim) > 1 && array.stride(dim) != stride) return false;
    stride *= static_cast<std::int64_t>(array.shape(dim));
  }
  return true;
}

Array import_array(nb::handle object, std::string_view role, Backend backend) {
  Array array;
  if (object.is_none()) return array;
  if (!nb::try_cast(object, array, /*convert=*/false))
    throw UsageError(fmt::format("the {} is a {}, which DLPack cannot share", role,
                                 nb::inst_name(object).c_str()),
                     "pass a NumPy array or a plain torch tensor");
  if (!is_contiguous(array))
    throw UsageError(fmt::format("the {} is not contiguous in row-major order", role),
                     "copy it with .contiguous() or numpy.ascontiguousarray");
  if (!uses_gpus(backend) && array.device_type() != nb::device::cpu::value &&
      array.device_type() != nb::device::cuda_host::value)
    throw UsageError(fmt::format("the {} is not in host memory, which the {} backend needs", role,
                                 name(backend)));
  return array;
}

std::optional<DataType> find_opaque_type(nb::dlpack::dtype dtype) {
  using enum nb::dlpack::dtype_code;
  // In the order of `opaque_types`.
  constexpr std::array codes{UInt,
                             Complex,
                             Float8_E3M4,
                             Float8_E4M3,
                             Float8_E4M3B11FNUZ,
                             Float8_E4M3FNUZ,
                             Float8_E5M2FNUZ,
                             Float8_E8M0FNU,
                             Float4_E2M1FN};
  for (std::size_t index = 0; index < codes.size(); ++index)
    if (const DataType type = opaque_types[index].value;
        dtype.code == static_cast<int>(codes[index]) &&
        dtype.bits * dtype.lanes == 8 * size_of(type))
      return type;
  return std::nullopt;
}

/// Describes `array` as a buffer. If `use` allows, a dtype that tutti lacks is passed as an opaque
/// type.
Output elements_of(const Array& array, nb::handle object, ElementUse use) {
  if (!array.is_valid()) return {};
  void* data = const_cast<void*>(array.data());
  const auto count = static_cast<std::int64_t>(array.size());
  if (const std::optional<DataType> type = find_type(array.dtype())) return {data, count, *type};
  if (const std::optional<DataType> type = find_opaque_type(array.dtype());
      type && use != ElementUse::numbers)
    return {data, count, *type};
  if (use == ElementUse::bytes)
    return {data, static_cast<std::int64_t>(array.nbytes()), opaque_type_named("raw byte")};
  throw UsageError(fmt::format("this call cannot take elements of type {}",
                               nb::str(nb::getattr(object, "dtype", object.type())).c_str()),
                   fmt::format("it takes {}", fmt::join(data_type_names, ", ")));
}

}  // namespace

Arrays::Arrays(nb::handle input, nb::handle output, ElementUse use, Backend backend)
    : held_{import_array(input, "input", backend), import_array(output, "output", backend)},
      input_(elements_of(held_[0], input, use)),
      output_(elements_of(held_[1], output, use)) {
  if (nb::ndarray<> writable; !output.is_none() && !nb::try_cast(output, writable, false))
    throw UsageError("the output is read-only");
  if (!input.is_none() && !output.is_none() && held_[0].dtype() != held_[1].dtype())
    throw UsageError("the input and the output have different types");
  if (input.is_none()) input_.type = output_.type;
}

void prefer_huge_pages(const nb::ndarray<nb::device::cpu>& array) {
  constexpr std::size_t huge_page = 2 << 20;
  void* first = array.data();
  std::size_t bytes = array.nbytes();
  if (std::align(huge_page, huge_page, first, bytes) != nullptr)
    ::madvise(first, bytes / huge_page * huge_page, MADV_HUGEPAGE);
}

}  // namespace tutti::python
