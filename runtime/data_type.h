// The element types that collectives operate on, with their names, sizes and reductions.
#pragma once

#include <tutti/dsl/op.h>

#include <array>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace tutti {

enum class DataType : std::uint8_t {
  f16,
  bf16,
  f32,
  f64,
  i8,
  u8,
  i32,
  u32,
  i64,
  u64,
  boolean,  ///< One byte. Any value but 0 is true.
  i16,
  f8e4m3,  ///< PyTorch's float8_e4m3fn, which has no infinity.
  f8e5m2,  ///< PyTorch's float8_e5m2.
  c64,     ///< A complex number of two f32, with the real part first.
  c128,    ///< A complex number of two f64.
};

/// Indexed by DataType.
inline constexpr std::array<std::string_view, 16> data_type_names{
    "f16", "bf16", "f32",  "f64", "i8",     "u8",     "i32", "u32",
    "i64", "u64",  "bool", "i16", "f8e4m3", "f8e5m2", "c64", "c128"};

/// Returns "invalid" for a value that is not an enumerator.
constexpr std::string_view name(DataType type) {
  return type <= DataType::c128 ? data_type_names[static_cast<int>(type)] : "invalid";
}

constexpr bool is_float8(DataType type) {
  return type == DataType::f8e4m3 || type == DataType::f8e5m2;
}

/// Returns whether `type` is a float of 8 or 16 bits.
constexpr bool is_short_float(DataType type) { return type <= DataType::bf16 || is_float8(type); }

/// Returns whether `type` is a real floating-point type. The complex types are not.
constexpr bool is_floating(DataType type) { return type <= DataType::f64 || is_float8(type); }

constexpr bool is_complex(DataType type) { return type == DataType::c64 || type == DataType::c128; }

constexpr bool is_signed_integer(DataType type) {
  using enum DataType;
  return type == i8 || type == i16 || type == i32 || type == i64;
}

/// Returns the type of a complex number's real and imaginary parts. Any other type is its own
/// component.
constexpr DataType component_type(DataType type) {
  if (type == DataType::c64) return DataType::f32;
  return type == DataType::c128 ? DataType::f64 : type;
}

/// Returns the size of one element, in bytes.
constexpr int size_of(DataType type) {
  // Hexadecimal digit k, from the right, is the base-2 logarithm of the size of DataType k. Unlike
  // an array, this table needs no memory access in a kernel.
  constexpr std::uint64_t size_logarithms = 0x4300'1033'2200'3211;
  return 1 << (size_logarithms >> static_cast<int>(type) % 16 * 4 & 0xf);
}

/// Returns the alignment that a buffer needs, in bytes.
constexpr int alignment_of(DataType type) { return size_of(component_type(type)); }

/// Returns whether elements of `type` can be reduced with `op`. Every type has a sum.
constexpr bool can_reduce(DataType type, Op op) {
  if (type > DataType::c128 || op > Op::bxor) return false;
  if (is_complex(type)) return op == Op::sum || op == Op::avg;
  if (type == DataType::boolean) return op != Op::avg;
  return !is_floating(type) || !is_bitwise(op);
}

/// Returns the DataType of a C++ arithmetic type. The floats of 8 and 16 bits have no such type, so
/// callers must name them explicitly. So must a caller that wants DataType::boolean: `bool` gives
/// u8, so that a `bool` input can be summed into a `std::uint8_t` output.
template <class T>
  requires std::is_arithmetic_v<T> && (sizeof(T) == 1 || sizeof(T) == 4 || sizeof(T) == 8 ||
                                       std::is_same_v<std::remove_cv_t<T>, std::int16_t>)
constexpr DataType data_type_of() {
  using enum DataType;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? f32 : f64;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? i8 : u8;
  if (sizeof(T) == 2) return i16;
  if (sizeof(T) == 4) return std::is_signed_v<T> ? i32 : u32;
  return std::is_signed_v<T> ? i64 : u64;
}

/// Returns the DataType of std::complex<float> or std::complex<double>. The type is recognized by
/// its members, so that this header need not include <complex>.
template <class T>
  requires std::is_floating_point_v<typename T::value_type> &&
           (sizeof(T) == 2 * sizeof(typename T::value_type)) &&
           (sizeof(T) == 8 || sizeof(T) == 16) &&
           requires(const T& number) { number.real() + number.imag(); }
constexpr DataType data_type_of() {
  return sizeof(T) == 8 ? DataType::c64 : DataType::c128;
}

}  // namespace tutti
