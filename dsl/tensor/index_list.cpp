#include <tutti/dsl/tensor/index_list.h>

#include <algorithm>

namespace tutti {

std::size_t IndexList::range_at(std::int64_t position) const {
  return std::ranges::upper_bound(ends_, position) - ends_.begin();
}

std::int64_t IndexList::operator[](std::int64_t position) const {
  const std::size_t range = range_at(position);
  return ranges_[range].stop - (ends_[range] - position);
}

void IndexList::append(const IndexList& other, Interval positions) {
  for (std::size_t range = other.range_at(positions.start); positions.size() > 0; ++range) {
    const std::int64_t shift = other.ranges_[range].stop - other.ends_[range];
    const std::int64_t stop = std::min(positions.stop, other.ends_[range]);
    append({positions.start + shift, stop + shift});
    positions.start = stop;
  }
}

void IndexList::append(Interval range) {
  if (range.size() == 0) return;
  if (ranges_.empty() || ranges_.back().stop != range.start) {
    ends_.push_back(size());
    ranges_.push_back(range);
  }
  ranges_.back().stop = range.stop;
  ends_.back() += range.size();
}

}  // namespace tutti
