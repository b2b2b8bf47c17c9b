// Large graphs are kept in flat arrays, and their nodes name each other by index.
#pragma once

#include <iterator>

namespace tutti {

/// An index that names nothing. It is less than every other.
inline constexpr int none = -1;

/// The size as an index. The limits keep every array far below 2^31 entries.
template <class Range>
constexpr int length(const Range& range) {
  return static_cast<int>(std::size(range));
}

}  // namespace tutti
