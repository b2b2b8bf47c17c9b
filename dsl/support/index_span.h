// A half-open range of indices that can be extended to cover others.
#pragma once

#include <algorithm>

namespace tutti {

struct IndexSpan {
  int first = 0;
  int end = 0;

  int size() const { return end - first; }
  bool contains(int index) const { return first <= index && index < end; }

  /// Extends the span, as little as possible, to cover `count` indices from `start`.
  void cover(int start, int count) {
    if (count == 0) return;
    if (size() == 0) first = end = start;
    first = std::min(first, start);
    end = std::max(end, start + count);
  }
};

}  // namespace tutti
