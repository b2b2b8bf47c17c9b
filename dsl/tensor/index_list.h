// Ascending indices of one dimension, kept as ranges, so that nothing costs by the element.
#pragma once

#include <tutti/dsl/tensor/layout.h>

#include <cstdint>
#include <span>
#include <vector>

namespace tutti {

class IndexList {
 public:
  IndexList() = default;
  explicit IndexList(std::int64_t size) { append({0, size}); }

  std::int64_t size() const { return ends_.empty() ? 0 : ends_.back(); }
  std::int64_t operator[](std::int64_t place) const;

  /// None is empty, and no two touch.
  std::span<const Interval> ranges() const { return ranges_; }

  /// Adds the indices that stand at those places of `other`.
  void append(const IndexList& other, Interval places);

 private:
  void append(Interval range);
  std::size_t range_at(std::int64_t place) const;

  std::vector<Interval> ranges_;
  std::vector<std::int64_t> ends_;  // the place after each range
};

}  // namespace tutti
