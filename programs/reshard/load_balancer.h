// Divides work evenly among interchangeable ranks, such as the replicas that could send a shard.
#pragma once

#include <tutti/dsl/support/index.h>
#include <tutti/dsl/tensor/box_table.h>

#include <cstdint>
#include <vector>

namespace tutti {

/// Each work item gets the next consecutive range of offsets in [0, `work`), and each rank takes an
/// equal, contiguous share of those offsets. Reserve all items first: the other functions depend on
/// the total.
struct LoadBalancer {
  std::vector<int> ranks{};
  std::int64_t work = 0;  ///< The total reserved, in elements.

  /// Appends an item of `elements`, and returns its first offset.
  std::int64_t reserve(std::int64_t elements) { return (work += elements) - elements; }

  /// Returns the rank whose share contains `offset`.
  int rank_at(std::int64_t offset) const { return ranks[share_at(offset)]; }

  /// Appends to `boundaries` the offsets within `reserved` at which one rank's share ends and the
  /// next begins. They are relative to `reserved.start`.
  void add_boundaries(Interval reserved, std::vector<std::int64_t>& boundaries) const {
    for (int share = share_at(reserved.start); share_end(share) < reserved.stop; ++share)
      boundaries.push_back(share_end(share) - reserved.start);
  }

 private:
  std::int64_t share_end(int share) const { return even_share(work, length(ranks), share).stop; }

  int share_at(std::int64_t offset) const {
    int first = 0;
    for (int last = length(ranks) - 1; first < last;)
      if (const int middle = (first + last) / 2; share_end(middle) <= offset)
        first = middle + 1;
      else
        last = middle;
    return first;
  }
};

}  // namespace tutti
