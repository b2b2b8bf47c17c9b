// The addresses of a reshard's boxes, as flat tables that a GPU can take as they are.
#pragma once

#include <tutti/dsl/tensor/box.h>

#include <cstdint>

namespace tutti {

/// A box as contiguous rows. All numbers count elements.
struct BoxDesc {
  std::int64_t offset = 0;  ///< Of its first element in the local tensor.
  std::int64_t row_elements = 1;
  int first_axis = 0;  ///< The axes that repeat a row, the innermost first.
  int end_axis = 0;

  constexpr bool is_contiguous() const { return first_axis == end_axis; }
};

/// An element's place in a local tensor, and how the box continues from there: with `rows` runs of
/// `contiguous` elements that start `pitch` elements apart.
struct BoxCursor {
  std::int64_t offset = 0;
  std::int64_t contiguous = 0;
  std::int64_t rows = 1;
  std::int64_t pitch = 0;
};

struct BoxTables {
  const BoxDesc* boxes = nullptr;
  const Axis* axes = nullptr;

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
