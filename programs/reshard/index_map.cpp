#include <tutti/dsl/support/index.h>
#include <tutti/dsl/tensor/partition.h>
#include <tutti/programs/reshard/index_map.h>

#include <algorithm>
#include <utility>

namespace tutti {
namespace {

/// Returns the runs of one dimension after slicing, given which ranks hold each range of it.
std::vector<IndexMap::Run> sliced_runs(const std::vector<ShardRange>& stretches,
                                       const Slice::Pick& pick) {
  // How many of the picked indices lie less than `distance` past the first.
  const auto picked_within = [&](std::int64_t distance) {
    return distance <= 0 ? 0 : std::min(pick.count, (distance - 1) / std::abs(pick.step) + 1);
  };
  std::vector<IndexMap::Run> runs;
  for (const ShardRange& stretch : stretches) {
    const auto [start, stop] = stretch.indices;
    const Interval values =
        pick.step > 0
            ? Interval{picked_within(start - pick.start), picked_within(stop - pick.start)}
            : Interval{picked_within(pick.start - stop + 1), picked_within(pick.start - start + 1)};
    if (values.size() > 0)
      runs.push_back({.values = values,
                      .shard = stretch.offset,
                      .local = stretch.local + (pick.start + values.start * pick.step - start),
                      .local_size = stretch.local_size});
  }
  if (pick.step < 0) std::ranges::reverse(runs);
  return runs;
}

/// Merges `inner` into `outer`. `inner` must be neither sharded nor sliced, so it only multiplies
/// each value of `outer` by its radix.
void merge_digits(IndexMap::Digit& outer, const IndexMap::Digit& inner) {
  outer.unit = inner.unit;
  outer.radix *= inner.radix;
  for (IndexMap::Run& run : outer.runs) {
    run.shard += inner.runs[0].shard;
    for (std::int64_t* index : {&run.values.start, &run.values.stop, &run.local, &run.local_size})
      *index *= inner.radix;
  }
}

}  // namespace

const IndexMap::Run& IndexMap::Digit::run_at(std::int64_t flat_index) const {
  return *std::ranges::upper_bound(runs, value_at(flat_index), {},
                                   [](const Run& run) { return run.values.stop; });
}

IndexMap::IndexMap(const Layout& layout, const Slice& slice) {
  bool inner_is_whole = false;
  for (int dim = length(layout.shape()) - 1; dim >= 0; --dim) {
    const Slice::Pick& pick = slice.picks()[dim];
    Digit digit{.unit = digits_.empty() ? 1 : digits_.back().period(),
                .radix = pick.count,
                .step = pick.step,
                .runs = sliced_runs(partition(layout, dim), pick)};
    if (inner_is_whole && pick.step == 1) {
      merge_digits(digit, digits_.back());
      digits_.pop_back();
    }
    inner_is_whole = slice.keeps(dim) && digit.runs.size() == 1;
    digits_.push_back(std::move(digit));
  }
  std::ranges::reverse(digits_);
}

std::int64_t IndexMap::local_offset(std::int64_t flat_index) const {
  std::int64_t offset = 0;
  for (const Digit& digit : digits_) {
    const Run& run = digit.run_at(flat_index);
    offset = offset * run.local_size + run.local +
             (digit.value_at(flat_index) - run.values.start) * digit.step;
  }
  return offset;
}

Box IndexMap::to_local(const Box& flat_indices) const {
  Box box{.offset = local_offset(flat_indices.offset), .axes = flat_indices.axes};
  for (Axis& axis : box.axes)
    axis.stride = local_offset(flat_indices.offset + axis.stride) - box.offset;
  return box;
}

}  // namespace tutti
