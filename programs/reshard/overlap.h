// Box decomposition: cuts a tensor at every shard boundary of two layouts. The time is proportional
// to the number of resulting boxes, and not to the number of elements.
//
// Within one run of a digit (see index_map.h), a layout is periodic with the period of the next
// digit. Two layouts therefore repeat together with the least common multiple of their periods.
// Only one such period is decomposed, and the repetitions become an axis of its boxes. A range that
// does not repeat is split at the runs of the layout with the longer period.
#pragma once

#include <tutti/programs/reshard/index_map.h>

#include <functional>
#include <vector>

namespace tutti {

/// A set of elements that lies in one source shard and one target shard, and is a strided box in
/// both.
struct Overlap {
  Box flat_indices{};
  int from_shard = 0;  ///< The mesh offset of the source shard (see partition.h).
  int to_shard = 0;    ///< The mesh offset of the target shard.
};

/// Calls `visit` with each overlap, in the order of their first flat indices. Stops and returns
/// false as soon as `visit` returns false, and otherwise returns true.
bool for_each_overlap(const IndexMap& from, const IndexMap& to,
                      const std::function<bool(const Overlap&)>& visit);

/// Returns boxes that together hold the range `elements` of `box`, in order. The range counts
/// elements in the box's own order.
std::vector<Box> split_into_boxes(const Box& box, Interval elements);

}  // namespace tutti
