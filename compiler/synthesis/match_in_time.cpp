#include <tutti/compiler/simulate/cost_model.h>
#include <tutti/compiler/synthesis/match_in_time.h>
#include <tutti/compiler/synthesis/tree_set.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <queue>
#include <utility>

namespace tutti::synthesis {
namespace {

class Matcher {
 public:
  Matcher(const Fabric& fabric, const Apportionment& plan, int each, double chunk_bytes)
      : fabric_(fabric),
        plan_(plan),
        chunk_bytes_(chunk_bytes),
        forest_(seedlings(plan.demand.roots, each)),
        held_(fabric.ranks(), TreeSet(length(forest_))),
        idle_(fabric.ranks()) {
    for (int tree = 0; tree < length(forest_); ++tree) held_[forest_[tree].root].add(tree);
    promised_ = held_;
    for (int pair = 0; pair < length(plan.rooms); ++pair)
      if (plan.rooms[pair] > 0) events_.push({.pair = pair});
  }

  Forest match() && {
    for (int wave = 0; !events_.empty();) {
      const std::int64_t now = events_.top().time;
      std::vector<int> free = take_events(now);
      std::ranges::stable_sort(free, {}, [&](int pair) { return -plan_.rooms[pair]; });
      bool sent = false;
      for (const int pair : free) sent |= send(pair, now, wave);
      wave += sent ? 1 : 0;
    }
    return std::move(forest_);
  }

 private:
  /// A pair falls free, or one of its chunks arrives. Whole picoseconds make ties exact.
  struct Event {
    std::int64_t time = 0;
    int pair = 0;
    int tree = none;

    auto operator<=>(const Event&) const = default;
  };

  static std::int64_t ticks(double time) { return std::llround(std::clamp(time, 1e-6, 1e6) * 1e6); }

  /// Returns the pairs that may now have something to send.
  std::vector<int> take_events(std::int64_t now) {
    std::vector<int> free;
    for (; !events_.empty() && events_.top().time == now; events_.pop()) {
      const Event& event = events_.top();
      if (event.tree == none) {
        free.push_back(event.pair);
      } else {
        const int rank = fabric_.pairs()[event.pair].to;
        held_[rank].add(event.tree);
        for (const int pair : std::exchange(idle_[rank], {})) free.push_back(pair);
      }
    }
    return free;
  }

  bool send(int number, std::int64_t now, int wave) {
    const Fabric::Pair& pair = fabric_.pairs()[number];
    int rarest = none;
    held_[pair.from].for_each_not_in(promised_[pair.to], [&](int tree) {
      if (rarest == none || forest_[tree].edges.size() < forest_[rarest].edges.size())
        rarest = tree;
      return true;
    });
    if (rarest == none) {
      idle_[pair.from].push_back(number);
      return false;
    }
    promised_[pair.to].add(rarest);
    forest_[rarest].edges.push_back({pair.from, pair.to, wave});
    const double bandwidth = static_cast<double>(plan_.rooms[number]) / plan_.load;
    const std::int64_t end = now + ticks(microseconds(chunk_bytes_, bandwidth));
    events_.push({end, number});
    events_.push({end + ticks(pair.latency), number, rarest});
    return true;
  }

  const Fabric& fabric_;
  const Apportionment& plan_;
  double chunk_bytes_;
  Forest forest_;
  std::vector<TreeSet> held_;           // by rank; likewise below
  std::vector<TreeSet> promised_;       // held, or on the way
  std::vector<std::vector<int>> idle_;  // its pairs that found nothing to send
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
};

}  // namespace

Forest match_in_time(const Fabric& fabric, const Apportionment& plan, int each,
                     double chunk_bytes) {
  return Matcher(fabric, plan, each, chunk_bytes).match();
}

}  // namespace tutti::synthesis
