// A two-dimensional copy with a cast, with which a transfer packs and unpacks its messages.
#pragma once

#include <tutti/runtime/data_type.h>

#include <cstddef>
#include <cstdint>

namespace tutti {

/// Returns whether a StridedCopy converts between the two types.
constexpr bool can_cast(DataType from, DataType to) {
  const auto is_castable = [](DataType type) {
    return type == DataType::f32 || is_short_float(type);
  };
  return from == to || (is_castable(from) && is_castable(to));
}

/// A matrix in memory. The strides are in elements, and are not negative.
struct StridedMatrix {
  std::byte* data = nullptr;  ///< Aligned to `alignment_of(type)`.
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 1;
  DataType type = DataType::u8;
};

/// Copies `rows` times `columns` elements, both at least 1. Elements of equal types keep their
/// bits. A cast goes through f32, and rounds to nearest even as in element.h.
struct StridedCopy {
  StridedMatrix from{};  ///< If `data` is null, the copy writes zero bytes.
  StridedMatrix to{};
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  /// A hint that `to` is not read again soon, so that the stores may bypass the caches.
  bool is_non_temporal = false;
};

}  // namespace tutti
