// Maps the elements of a reshard's boxes to offsets in the local tensors. A box is a strided block
// of a tensor. The tables are flat arrays, so they can be copied to a GPU unchanged.
#pragma once

#include <tutti/dsl/tensor/box.h>

#include <cstdint>

namespace tutti {

/// A box, as a set of contiguous rows. Offsets and lengths are in elements.
struct BoxDesc {
  std::int64_t offset = 0;  ///< The offset of the box's first element in the local tensor.
  std::int64_t row_elements = 1;
  /// The range of `BoxTables::axes` along which the rows repeat, innermost axis first.
  int first_axis = 0;
  int end_axis = 0;

  constexpr bool is_contiguous() const { return first_axis == end_axis; }
};

/// The offset of one element in a local tensor, and how the box continues from there: as `rows`
/// runs of `contiguous` elements each, whose starts are `pitch` elements apart.
struct BoxCursor {
  std::int64_t offset = 0;
  std::int64_t contiguous = 0;
  std::int64_t rows = 1;
  std::int64_t pitch = 0;
};

/// A view of the tables of one LoadedPlan, in host or GPU memory.
struct BoxTables {
  const BoxDesc* boxes = nullptr;
  const Axis* axes = nullptr;

  /// Returns the cursor at the box's element number `element`, counted in row-major order.
  constexpr BoxCursor locate(int box_index, std::int64_t element) const {
    const BoxDesc box = boxes[box_index];
    std::int64_t row = element / box.row_elements;
    const std::int64_t column = element - row * box.row_elements;
    BoxCursor cursor{box.offset + column, box.row_elements - column};
    for (int index = box.first_axis; index < box.end_axis; ++index) {
      const Axis axis = axes[index];
      const std::int64_t outer = row / axis.count;
      const std::int64_t position = row - outer * axis.count;
      if (index == box.first_axis && column == 0) {
        cursor.rows = axis.count - position;
        cursor.pitch = axis.stride;
      }
      cursor.offset += position * axis.stride;
      row = outer;
    }
    return cursor;
  }
};

}  // namespace tutti
