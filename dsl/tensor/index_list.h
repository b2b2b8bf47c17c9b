// An ascending list of indices of one tensor dimension. The list is stored as ranges, so its cost
// depends on the number of ranges and not on the number of indices.
#pragma once

#include <tutti/dsl/tensor/layout.h>

#include <cstdint>
#include <span>
#include <vector>

namespace tutti {

class IndexList {
 public:
  IndexList() = default;
  /// Constructs the list 0, 1, ..., size - 1.
  explicit IndexList(std::int64_t size) { append({0, size}); }

  std::int64_t size() const { return ends_.empty() ? 0 : ends_.back(); }
  std::int64_t operator[](std::int64_t position) const;

  /// Returns the ranges in ascending order. No range is empty, and no two are adjacent.
  std::span<const Interval> ranges() const { return ranges_; }

  /// Appends `other[p]` for each p in `positions`. Those indices must be above all that this list
  /// has.
  void append(const IndexList& other, Interval positions);

 private:
  void append(Interval range);
  std::size_t range_at(std::int64_t position) const;

  std::vector<Interval> ranges_;
  std::vector<std::int64_t> ends_;  // for each range, the list position just past its end
};

}  // namespace tutti
