// Helpers for `int` indices. Large graphs are stored in flat arrays, and their nodes refer to each
// other by index.
#pragma once

#include <iterator>

namespace tutti {

/// The null index, which is less than every valid index.
inline constexpr int none = -1;

/// Returns the size of `range` as an `int`. The conversion is unchecked: callers rely on limits.h
/// to keep their arrays below 2^31 entries.
template <class Range>
constexpr int length(const Range& range) {
  return static_cast<int>(std::size(range));
}

}  // namespace tutti
