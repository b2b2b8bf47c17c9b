#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tutti {

/// `count` places, `stride` elements apart.
struct Axis {
  std::int64_t count = 1;
  std::int64_t stride = 1;

  bool operator==(const Axis&) const = default;
};

/// Elements of a row-major buffer, in the order of nested loops. With no axis it is one element.
struct Box {
  std::int64_t offset = 0;
  std::vector<Axis> axes{};  ///< The outermost first.

  std::int64_t elements() const;

  /// Where its element with that number lies.
  std::int64_t operator[](std::int64_t number) const;

  /// The same elements in the same order, with the fewest axes.
  Box merged() const;

  bool operator==(const Box&) const = default;
};

/// "2x3 at 4, with strides 8,1".
std::string to_string(const Box& box);

}  // namespace tutti
