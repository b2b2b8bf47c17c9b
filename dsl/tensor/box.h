// Box, a strided view of a buffer. A reshard moves data in boxes.
#pragma once

#include <tutti/dsl/api.h>

#include <cstdint>
#include <string>
#include <vector>

namespace tutti {

/// One loop of a Box: `count` positions that are `stride` elements apart.
struct Axis {
  std::int64_t count = 1;
  std::int64_t stride = 1;

  bool operator==(const Axis&) const = default;
};

/// The elements of a row-major buffer that nested loops visit, in loop order. For example, offset 4
/// with the axes {2, 8} and {3, 1} is 4, 5, 6, 12, 13, 14. A box with no axes is one element.
struct TUTTI_PRIVATE_API Box {
  std::int64_t offset = 0;
  std::vector<Axis> axes{};  ///< Outermost first.

  std::int64_t elements() const;

  /// Returns the buffer offset of the box's element `number`, counted in loop order.
  std::int64_t operator[](std::int64_t number) const;

  /// Returns a box with the same elements in the same order, and as few axes as possible.
  Box merged() const;

  bool operator==(const Box&) const = default;
};

/// Formats a box, such as "2x3 at 4, with strides 8,1".
std::string to_string(const Box& box);

}  // namespace tutti
