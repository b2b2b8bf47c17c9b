// The element types that collectives operate on, with their names and sizes.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace tutti {

enum class DataType : std::uint8_t { f16, bf16, f32, f64, i8, u8, i32, u32, i64, u64 };

/// Indexed by DataType.
inline constexpr std::array<std::string_view, 10> data_type_names{
    "f16", "bf16", "f32", "f64", "i8", "u8", "i32", "u32", "i64", "u64"};

constexpr std::string_view name(DataType type) { return data_type_names[static_cast<int>(type)]; }

constexpr bool is_floating(DataType type) { return type <= DataType::f64; }

/// Returns the size of one element, in bytes.
constexpr int size_of(DataType type) {
  using enum DataType;
  if (type == i8 || type == u8) return 1;
  if (type == f16 || type == bf16) return 2;
  return type == f32 || type == i32 || type == u32 ? 4 : 8;
}

/// Returns the DataType of a C++ arithmetic type. f16 and bf16 have no such type, so callers must
/// name them explicitly.
template <class T>
  requires std::is_arithmetic_v<T> && (sizeof(T) == 1 || sizeof(T) == 4 || sizeof(T) == 8)
constexpr DataType data_type_of() {
  using enum DataType;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? f32 : f64;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? i8 : u8;
  if (sizeof(T) == 4) return std::is_signed_v<T> ? i32 : u32;
  return std::is_signed_v<T> ? i64 : u64;
}

}  // namespace tutti
