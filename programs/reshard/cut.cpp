#include <tutti/dsl/support/index.h>
#include <tutti/programs/reshard/cut.h>

#include <algorithm>
#include <numeric>
#include <span>

namespace tutti {
namespace {

/// A side, within one run of each digit that has been passed.
struct Descent {
  std::span<const Side::Digit> digits;
  int shard = 0;

  std::int64_t period() const { return digits.empty() ? 1 : digits[0].period(); }
};

// NOLINTBEGIN(misc-no-recursion): it goes as deep as the two sides have digits
class Cutter {
 public:
  explicit Cutter(const std::function<bool(const Cell&)>& visit) : visit_(visit) {}

  bool cut(Interval places, Descent from, Descent to) {
    const std::int64_t multiple = to.period() / std::gcd(from.period(), to.period());
    if (const std::int64_t repeats = places.size() / from.period() / multiple; repeats > 1) {
      const std::int64_t period = from.period() * multiple;
      cell_.places.axes.push_back({.count = repeats, .stride = period});
      if (!split({places.start, places.start + period}, from, to)) return false;
      cell_.places.axes.pop_back();
      places.start += repeats * period;
    }
    return places.size() == 0 || split(places, from, to);
  }

 private:
  bool split(Interval places, Descent from, Descent to) {
    if (from.digits.empty() && to.digits.empty()) {
      cell_.places.offset = places.start;
      cell_.from_shard = from.shard;
      cell_.to_shard = to.shard;
      return visit_(cell_);
    }
    Descent& coarser = !from.digits.empty() && from.period() >= to.period() ? from : to;
    const Descent outer = coarser;
    const Side::Digit& digit = outer.digits[0];
    while (places.size() > 0) {
      const Side::Run& run = digit.run_at(places.start);
      const std::int64_t stop = std::min(
          places.stop, places.start - places.start % digit.period() + run.values.stop * digit.unit);
      coarser = {outer.digits.subspan(1), outer.shard + run.shard};
      if (!cut({places.start, stop}, from, to)) return false;
      places.start = stop;
    }
    return true;
  }

  const std::function<bool(const Cell&)>& visit_;
  Cell cell_;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

bool for_each_cell(const Side& from, const Side& to,
                   const std::function<bool(const Cell&)>& visit) {
  const Descent top{from.digits()};
  return Cutter(visit).cut({0, top.period()}, top, {to.digits()});
}

std::vector<Box> carve(const Box& box, Interval elements) {
  std::vector<Box> boxes;
  while (elements.size() > 0) {
    // From the inside out, it takes whole axes, then a part of one, and then one place of the rest.
    Box& part = boxes.emplace_back(Box{.offset = box.offset});
    std::int64_t taken = 1;
    std::int64_t rest = elements.start;
    bool is_whole = true;
    for (int number = length(box.axes) - 1; number >= 0; --number) {
      const auto [count, stride] = box.axes[number];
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
