// Cuts a tensor at every boundary of two layouts, in time that goes by the cell.
//
// Within a run of one digit, a side repeats with the period of its next digit. So two sides repeat
// together with the least common multiple of their periods: one such period is cut, and the repeats
// become an axis of its boxes. What does not repeat is split at the runs of the coarser side.
#pragma once

#include <tutti/programs/reshard/side.h>

#include <functional>
#include <vector>

namespace tutti {

/// Places that lie in one shard of each side, as a box in both.
struct Cell {
  Box places{};
  int from_shard = 0;  ///< What the mesh dimensions that shard add to a rank's position.
  int to_shard = 0;
};

/// In the order of their first places. Gives false as soon as `visit` has.
bool for_each_cell(const Side& from, const Side& to, const std::function<bool(const Cell&)>& visit);

/// The fewest boxes that hold a stretch of a box's elements, in order.
std::vector<Box> carve(const Box& box, Interval elements);

}  // namespace tutti
