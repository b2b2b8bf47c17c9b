#include <tutti/dsl/support/index.h>
#include <tutti/programs/reshard/overlap.h>

#include <algorithm>
#include <numeric>
#include <span>

namespace tutti {
namespace {

/// A position in the recursion over one layout: the digits that remain, and the sum of the mesh
/// offsets of the runs chosen for the earlier digits.
struct DigitCursor {
  std::span<const IndexMap::Digit> digits;
  int shard = 0;

  std::int64_t period() const { return digits.empty() ? 1 : digits[0].period(); }
};

// NOLINTBEGIN(misc-no-recursion): the depth is bounded by the digits of the two layouts
class OverlapFinder {
 public:
  explicit OverlapFinder(const std::function<bool(const Overlap&)>& visit) : visit_(visit) {}

  /// Visits the overlaps in a range. If the layouts repeat together at least twice in it, the
  /// repetitions become one axis.
  bool decompose(Interval flat_indices, DigitCursor from, DigitCursor to) {
    const std::int64_t multiple = to.period() / std::gcd(from.period(), to.period());
    if (const std::int64_t repeats = flat_indices.size() / from.period() / multiple; repeats > 1) {
      const std::int64_t period = from.period() * multiple;
      overlap_.flat_indices.axes.push_back({.count = repeats, .stride = period});
      if (!split_at_runs({flat_indices.start, flat_indices.start + period}, from, to)) return false;
      overlap_.flat_indices.axes.pop_back();
      flat_indices.start += repeats * period;
    }
    return flat_indices.size() == 0 || split_at_runs(flat_indices, from, to);
  }

 private:
  /// Splits a range at the runs of the digit with the longer period, and recurses into each.
  bool split_at_runs(Interval flat_indices, DigitCursor from, DigitCursor to) {
    if (from.digits.empty() && to.digits.empty()) {
      overlap_.flat_indices.offset = flat_indices.start;
      overlap_.from_shard = from.shard;
      overlap_.to_shard = to.shard;
      return visit_(overlap_);
    }
    DigitCursor& coarser = !from.digits.empty() && from.period() >= to.period() ? from : to;
    const DigitCursor outer = coarser;
    const IndexMap::Digit& digit = outer.digits[0];
    while (flat_indices.size() > 0) {
      const IndexMap::Run& run = digit.run_at(flat_indices.start);
      const std::int64_t stop =
          std::min(flat_indices.stop, flat_indices.start - flat_indices.start % digit.period() +
                                          run.values.stop * digit.unit);
      coarser = {outer.digits.subspan(1), outer.shard + run.shard};
      if (!decompose({flat_indices.start, stop}, from, to)) return false;
      flat_indices.start = stop;
    }
    return true;
  }

  const std::function<bool(const Overlap&)>& visit_;
  Overlap overlap_;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

bool for_each_overlap(const IndexMap& from, const IndexMap& to,
                      const std::function<bool(const Overlap&)>& visit) {
  const DigitCursor top{from.digits()};
  return OverlapFinder(visit).decompose({0, top.period()}, top, {to.digits()});
}

std::vector<Box> split_into_boxes(const Box& box, Interval elements) {
  std::vector<Box> boxes;
  while (elements.size() > 0) {
    // From the innermost axis outward, take whole axes, then part of one axis, and then a single
    // index of each remaining axis.
    Box& part = boxes.emplace_back(Box{.offset = box.offset});
    std::int64_t taken = 1;
    std::int64_t rest = elements.start;
    bool is_whole = true;
    for (int axis = length(box.axes) - 1; axis >= 0; --axis) {
      const auto [count, stride] = box.axes[axis];
      const std::int64_t first = rest % count;
      rest /= count;
      part.offset += first * stride;
      if (!is_whole) continue;
      const std::int64_t more = std::min(count - first, elements.size() / taken);
      if (more > 1) part.axes.insert(part.axes.begin(), {more, stride});
      taken *= more;
      is_whole = more == count;
    }
    elements.start += taken;
  }
  return boxes;
}

}  // namespace tutti
