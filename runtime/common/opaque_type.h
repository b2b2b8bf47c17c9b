// The element types of NumPy and PyTorch that tutti moves, but cannot reduce.
//
// The Python modules pass such a type as a DataType value past the enumerators. Call records and
// message headers keep that value, so ranks whose types differ get an error that names both. Its
// low four bits are an enumerator of the same size, as which the elements are moved.
#pragma once

#include <tutti/runtime/data_type.h>

#include <algorithm>

namespace tutti {

struct OpaqueType {
  std::string_view name;
  DataType value;

  constexpr OpaqueType(std::string_view type_name, DataType storage, int number)
      : name(type_name), value(static_cast<DataType>(16 * number + static_cast<int>(storage))) {}
};

inline constexpr std::array<OpaqueType, 10> opaque_types{{
    {"u16", DataType::i16, 1},
    {"c32", DataType::u32, 1},
    {"f8e3m4", DataType::u8, 1},
    {"f8e4m3ieee", DataType::u8, 2},
    {"f8e4m3b11fnuz", DataType::u8, 3},
    {"f8e4m3fnuz", DataType::u8, 4},
    {"f8e5m2fnuz", DataType::u8, 5},
    {"f8e8m0fnu", DataType::u8, 6},
    {"f4e2m1x2", DataType::u8, 7},
    {"raw byte", DataType::u8, 8},  // Stands for the bytes of any other type.
}};

/// `name` must be in `opaque_types`.
constexpr DataType opaque_type_named(std::string_view name) {
  return std::ranges::find(opaque_types, name, &OpaqueType::name)->value;
}

/// Numbers the enumerators and the opaque types consecutively. Any other value gets the next
/// number.
constexpr int type_number(DataType type) {
  if (type <= DataType::c128) return static_cast<int>(type);
  return static_cast<int>(
      std::ssize(data_type_names) +
      (std::ranges::find(opaque_types, type, &OpaqueType::value) - opaque_types.begin()));
}

/// Returns whether `type` is an enumerator or an opaque type.
constexpr bool is_movable(DataType type) {
  return type_number(type) < std::ssize(data_type_names) + std::ssize(opaque_types);
}

constexpr DataType storage_type(DataType type) {
  return static_cast<DataType>(static_cast<int>(type) % 16);
}

/// Like `name`, but also knows the opaque types.
constexpr std::string_view movable_type_name(DataType type) {
  if (type <= DataType::c128 || !is_movable(type)) return name(type);
  return opaque_types[type_number(type) - data_type_names.size()].name;
}

}  // namespace tutti
