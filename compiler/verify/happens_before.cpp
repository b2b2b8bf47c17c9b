// Two exact methods. A search back from the later step is quick when the path is short, as nearly
// all are. A sweep over the whole schedule settles every pair that starts in a few given blocks. A
// block's pairs are searched until they have cost what its share of a sweep would, so the sum is at
// most twice the better method's.
#include <tutti/compiler/verify/happens_before.h>

#include <algorithm>
#include <array>
#include <climits>
#include <utility>

namespace tutti {
namespace {

constexpr int blocks_per_sweep = 8;

bool says_finished(const StepGraph& step_graph, int signaller, SendSignals signals) {
  return signaller == none || signals == SendSignals::when_finished ||
         step_graph.step(signaller).type != StepType::s;
}

/// Breadth first, and across a message only when the steps at hand are used up.
class BackwardSearch {
 public:
  BackwardSearch(const StepGraph& step_graph, const std::vector<int>& times, SendSignals signals)
      : step_graph_(step_graph),
        times_(times),
        signals_(signals),
        seen_(times.size()),
        in_block_(step_graph.blocks.size()),
        in_stream_(times.size()) {}

  /// Steps before `earliest_time` are on no path that will be asked for.
  void restart(int node, int earliest_time) {
    ++search_;
    earliest_time_ = earliest_time;
    near_.assign(1, {.node = node, .finished = false});
    far_.clear();
    next_ = 0;
  }

  /// A step that has finished vouches for those before it in its block, and in its stream.
  bool has_reached(int node) const {
    const auto vouches = [&](const Latest& latest) {
      return latest.search == search_ && latest.time >= times_[node];
    };
    return vouches(in_block_[step_graph_.nodes[node].block]) ||
           vouches(in_stream_[step_graph_.nodes[node].stream]);
  }

  /// False once there is nothing more to reach.
  bool advance() {
    if (next_ == near_.size()) {
      near_.clear();
      next_ = 0;
      for (const Visit& visit : far_) reach(visit);
      far_.clear();
      return !near_.empty();
    }
    const auto [node, finished] = near_[next_++];
    const int after = step_graph_.nodes[node].after;
    reach({.node = after, .finished = says_finished(step_graph_, after, signals_)});
    reach({.node = step_graph_.previous(node), .finished = true});
    if (const int sender = step_graph_.nodes[node].sender; sender != none) {
      far_.push_back({.node = sender, .finished = finished});
      // The head of a stream is where one phase of an algorithm hangs on the last: go there at
      // once.
      reach({.node = step_graph_.nodes[node].stream, .finished = finished});
    }
    return true;
  }

 private:
  struct Visit {
    int node;
    bool finished;  // or else it is only known to have begun
  };

  struct Latest {
    int search = 0;
    int time = 0;
  };

  void reach(Visit visit) {
    if (visit.node == none || times_[visit.node] < earliest_time_) return;
    // A visit as finished does all that one as begun would.
    const int mark = 2 * search_ + (visit.finished ? 1 : 0);
    if (seen_[visit.node] >= mark) return;
    seen_[visit.node] = mark;
    if (const StepGraph::Node& node = step_graph_.nodes[visit.node]; visit.finished)
      for (Latest* latest : {&in_block_[node.block], &in_stream_[node.stream]})
        if (latest->search != search_ || latest->time < times_[visit.node])
          *latest = {search_, times_[visit.node]};
    near_.push_back(visit);
  }

  const StepGraph& step_graph_;
  const std::vector<int>& times_;
  SendSignals signals_;
  std::vector<int> seen_;
  std::vector<Latest> in_block_;
  std::vector<Latest> in_stream_;
  std::vector<Visit> near_;
  std::vector<Visit> far_;
  std::size_t next_ = 0;
  int search_ = 0;
  int earliest_time_ = 0;
};

/// Vector clocks with a lane for each of a few blocks, which holds the time of its latest step.
class Sweep {
 public:
  Sweep(const StepGraph& step_graph, std::span<const int> order, const std::vector<int>& times,
        SendSignals signals)
      : steps_(order.size()), clocks_(order.size()) {
    const auto time_of = [&](int node) { return node == none ? none : times[node]; };
    for (int time = 0; time < length(order); ++time) {
      const StepGraph::Node& node = step_graph.nodes[order[time]];
      steps_[time] = {node.block, time_of(step_graph.previous(order[time])), time_of(node.after),
                      time_of(node.sender), says_finished(step_graph, node.after, signals)};
    }
  }

  void run(std::span<const int> blocks, int first_time, int last_time) {
    Clock lanes = never;
    std::ranges::copy(blocks, lanes.begin());
    for (int time = first_time; time <= last_time; ++time) {
      const Timed& step = steps_[time];
      Clocks clocks{never, never};
      if (step.sender >= first_time) clocks = clocks_[step.sender];
      if (step.previous >= first_time) merge(clocks.begun, clocks_[step.previous].finished);
      if (step.after >= first_time)
        merge(clocks.begun,
              step.after_finished ? clocks_[step.after].finished : clocks_[step.after].begun);
      merge(clocks.finished, clocks.begun);
      for (int lane = 0; lane < blocks_per_sweep; ++lane)
        clocks.finished[lane] = lanes[lane] == step.block ? time : clocks.finished[lane];
      clocks_[time] = clocks;
    }
  }

  bool ordered(int lane, int earlier_time, int later_time) const {
    return clocks_[later_time].begun[lane] >= earlier_time;
  }

 private:
  using Clock = std::array<int, blocks_per_sweep>;
  static constexpr Clock never{none, none, none, none, none, none, none, none};

  struct Timed {
    int block;
    int previous;
    int after;
    int sender;
    bool after_finished;
  };

  /// What has finished by the time that a step has begun, and by the time that it has finished.
  struct Clocks {
    Clock begun;
    Clock finished;
  };

  static void merge(Clock& into, const Clock& other) {
    for (int lane = 0; lane < blocks_per_sweep; ++lane)
      into[lane] = std::max(into[lane], other[lane]);
  }

  std::vector<Timed> steps_;
  std::vector<Clocks> clocks_;
};

class Orderer {
 public:
  Orderer(const StepGraph& step_graph, std::span<const int> order, std::span<const StepPair> pairs,
          SendSignals signals)
      : step_graph_(step_graph),
        order_(order),
        pairs_(pairs),
        signals_(signals),
        times_(order.size()) {
    for (int time = 0; time < length(order); ++time) times_[order[time]] = time;
  }

  std::vector<int> unordered() && {
    search();
    if (!open_.empty()) sweep();
    std::ranges::sort(unordered_);
    return std::move(unordered_);
  }

 private:
  int source_block(int pair) const { return step_graph_.nodes[pairs_[pair].earlier].block; }

  void search() {
    BackwardSearch search(step_graph_, times_, signals_);
    std::vector<int> budgets(step_graph_.blocks.size(), length(order_) / blocks_per_sweep);
    for (int first = 0, end = 0; first < length(pairs_); first = end) {
      int earliest_time = INT_MAX;
      for (; end < length(pairs_) && pairs_[end].later == pairs_[first].later; ++end)
        earliest_time = std::min(earliest_time, times_[pairs_[end].earlier]);
      search.restart(pairs_[first].later, earliest_time);

      for (int pair = first; pair < end; ++pair) {
        const int earlier = pairs_[pair].earlier;
        int& budget = budgets[source_block(pair)];
        while (!search.has_reached(earlier) && budget > 0 && search.advance()) --budget;
        if (!search.has_reached(earlier)) (budget > 0 ? unordered_ : open_).push_back(pair);
      }
    }
  }

  void sweep() {
    Sweep sweep(step_graph_, order_, times_, signals_);
    std::ranges::sort(open_, {}, [&](int pair) { return source_block(pair); });
    for (auto first = open_.begin(), end = first; first != open_.end(); first = end) {
      std::vector<int> blocks;
      int first_time = INT_MAX;
      int last_time = 0;
      for (; end != open_.end(); ++end) {
        if (blocks.empty() || blocks.back() != source_block(*end)) {
          if (blocks.size() == blocks_per_sweep) break;
          blocks.push_back(source_block(*end));
        }
        first_time = std::min(first_time, times_[pairs_[*end].earlier]);
        last_time = std::max(last_time, times_[pairs_[*end].later]);
      }
      sweep.run(blocks, first_time, last_time);
      for (int lane = 0; first != end; ++first) {
        if (blocks[lane] != source_block(*first)) ++lane;
        const auto [earlier, later] = pairs_[*first];
        if (!sweep.ordered(lane, times_[earlier], times_[later])) unordered_.push_back(*first);
      }
    }
  }

  const StepGraph& step_graph_;
  std::span<const int> order_;
  std::span<const StepPair> pairs_;
  SendSignals signals_;
  std::vector<int> times_;  // by step: its place in the order
  std::vector<int> open_;
  std::vector<int> unordered_;
};

}  // namespace

std::vector<int> find_unordered(const StepGraph& step_graph, std::span<const int> order,
                                std::span<const StepPair> pairs, SendSignals signals) {
  if (pairs.empty()) return {};
  return Orderer(step_graph, order, pairs, signals).unordered();
}

}  // namespace tutti
