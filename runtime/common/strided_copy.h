// A two-dimensional copy with a cast, with which a transfer packs and unpacks its messages.
#pragma once

#include <tutti/runtime/data_type.h>

#include <cstddef>
#include <cstdint>
#include <utility>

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
/// bits. A cast goes through f32, and gives the bits of `cast` in cast.h.
struct StridedCopy {
  StridedMatrix from{};  ///< If `data` is null, the copy writes zero bytes.
  StridedMatrix to{};
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  /// A hint that `to` is not read again soon, so that the stores may bypass the caches.
  bool is_non_temporal = false;
};

/// The most copies in one call of BackendContext::copy_strided.
inline constexpr int max_strided_copies = 4096;

/// Returns whether consecutive elements of the source are in one column, and those of the target in
/// one row. Such a copy is faster in tiles.
constexpr bool is_transpose(const StridedCopy& copy) {
  return copy.from.row_stride == 1 && copy.from.column_stride > 1 && copy.to.column_stride == 1 &&
         copy.rows > 1;
}

/// Returns an equivalent copy whose rows run along the target's smaller stride, and are merged into
/// one if both sides allow it. A source of zeros gets the target's type, and strides of 0.
constexpr StridedCopy normalized(StridedCopy copy) {
  if (copy.from.data == nullptr) copy.from = {nullptr, 0, 0, copy.to.type};
  if (copy.rows > 1 && (copy.columns == 1 || copy.to.row_stride < copy.to.column_stride)) {
    std::swap(copy.rows, copy.columns);
    std::swap(copy.from.row_stride, copy.from.column_stride);
    std::swap(copy.to.row_stride, copy.to.column_stride);
  }
  if (copy.from.row_stride == copy.columns * copy.from.column_stride &&
      copy.to.row_stride == copy.columns * copy.to.column_stride)
    copy.columns *= std::exchange(copy.rows, 1);
  return copy;
}

}  // namespace tutti
