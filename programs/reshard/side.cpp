#include <tutti/dsl/support/index.h>
#include <tutti/dsl/tensor/partition.h>
#include <tutti/programs/reshard/side.h>

#include <algorithm>
#include <utility>

namespace tutti {
namespace {

std::vector<Side::Run> pick_runs(const std::vector<Stretch>& stretches, const Slice::Pick& pick) {
  // How many of the picked indices lie less than `distance` past the first.
  const auto picked_within = [&](std::int64_t distance) {
    return distance <= 0 ? 0 : std::min(pick.count, (distance - 1) / std::abs(pick.step) + 1);
  };
  std::vector<Side::Run> runs;
  for (const Stretch& stretch : stretches) {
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

/// `inner` is held whole, so it only makes each value of `outer` longer.
void absorb(Side::Digit& outer, const Side::Digit& inner) {
  outer.unit = inner.unit;
  outer.radix *= inner.radix;
  for (Side::Run& run : outer.runs) {
    run.shard += inner.runs[0].shard;
    for (std::int64_t* index : {&run.values.start, &run.values.stop, &run.local, &run.local_size})
      *index *= inner.radix;
  }
}

}  // namespace

const Side::Run& Side::Digit::run_at(std::int64_t place) const {
  return *std::ranges::upper_bound(runs, value_at(place), {},
                                   [](const Run& run) { return run.values.stop; });
}

Side::Side(const Layout& layout, const Slice& slice) {
  bool inner_is_whole = false;
  for (int dim = length(layout.shape()) - 1; dim >= 0; --dim) {
    const Slice::Pick& pick = slice.picks()[dim];
    Digit digit{.unit = digits_.empty() ? 1 : digits_.back().period(),
                .radix = pick.count,
                .step = pick.step,
                .runs = pick_runs(partition(layout, dim), pick)};
    if (inner_is_whole && pick.step == 1) {
      absorb(digit, digits_.back());
      digits_.pop_back();
    }
    inner_is_whole = slice.keeps(dim) && digit.runs.size() == 1;
    digits_.push_back(std::move(digit));
  }
  std::ranges::reverse(digits_);
}

std::int64_t Side::local_offset(std::int64_t place) const {
  std::int64_t offset = 0;
  for (const Digit& digit : digits_) {
    const Run& run = digit.run_at(place);
    offset = offset * run.local_size + run.local +
             (digit.value_at(place) - run.values.start) * digit.step;
  }
  return offset;
}

Box Side::localize(const Box& places) const {
  Box box{.offset = local_offset(places.offset), .axes = places.axes};
  for (Axis& axis : box.axes) axis.stride = local_offset(places.offset + axis.stride) - box.offset;
  return box;
}

}  // namespace tutti
