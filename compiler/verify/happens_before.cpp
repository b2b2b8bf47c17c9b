// Decides happens-before for pairs of steps by combining two exact methods. A backward search from
// the later step is fast when the path is short, as it usually is. A vector-clock sweep over the
// schedule decides every pair whose earlier step is in one of a few chosen blocks. The pairs whose
// earlier step is in one block are searched until those searches have cost as much as that block's
// share of a sweep, and sweeps decide the remaining pairs. The searches therefore never cost much
// more than sweeping every block would.
//
// In this file, the "time" of a step is its index in the topological order.
#include <tutti/compiler/verify/happens_before.h>

#include <algorithm>
#include <array>
#include <climits>
#include <utility>

namespace tutti {
namespace {

constexpr int blocks_per_sweep = 8;

/// Returns true if a step that has seen the signal of `signaler` knows that it has finished.
bool signal_implies_finished(const StepGraph& step_graph, int signaler, SendSignals signals) {
  return signaler == none || signals == SendSignals::when_finished ||
         step_graph.step(signaler).type != StepType::s;
}

/// An incremental breadth-first search for the steps that happen before a given step. The search
/// follows the edge from a receive to its sender only when it has no other edge left, but it goes
/// to the first send of the receive's relay chain at once.
class HappensBeforeSearch {
 public:
  HappensBeforeSearch(const StepGraph& step_graph, const std::vector<int>& times,
                      SendSignals signals)
      : step_graph_(step_graph),
        times_(times),
        signals_(signals),
        marks_(times.size()),
        latest_in_block_(step_graph.blocks.size()),
        latest_in_chain_(times.size()) {}

  /// Starts a new search from `node`. The search skips steps before `earliest_time`, which must be
  /// no later than any step passed to has_reached().
  void restart(int node, int earliest_time) {
    ++search_id_;
    earliest_time_ = earliest_time;
    queue_.assign(1, {.node = node, .finished = false});
    deferred_.clear();
    next_ = 0;
  }

  /// Returns true if `node` is known to happen before the start node. A finished step implies that
  /// the earlier steps of its block and of its relay chain have finished too.
  bool has_reached(int node) const {
    const auto covers = [&](const LatestFinished& latest) {
      return latest.search == search_id_ && latest.time >= times_[node];
    };
    return covers(latest_in_block_[step_graph_.nodes[node].block]) ||
           covers(latest_in_chain_[step_graph_.nodes[node].chain_head]);
  }

  /// Visits one more step, or refills the queue. Returns false when the search is exhausted.
  bool advance() {
    if (next_ == queue_.size()) {
      queue_.clear();
      next_ = 0;
      for (const Visit& visit : deferred_) reach(visit);
      deferred_.clear();
      return !queue_.empty();
    }
    const auto [node, finished] = queue_[next_++];
    const int after = step_graph_.nodes[node].after;
    reach({.node = after, .finished = signal_implies_finished(step_graph_, after, signals_)});
    reach({.node = step_graph_.previous(node), .finished = true});
    if (const int sender = step_graph_.nodes[node].sender; sender != none) {
      deferred_.push_back({.node = sender, .finished = finished});
      // The dependency that orders a relay chain after earlier work is usually on the chain's first
      // send, so visit that step now instead of walking the whole chain.
      reach({.node = step_graph_.nodes[node].chain_head, .finished = finished});
    }
    return true;
  }

 private:
  struct Visit {
    int node;
    bool finished;  // If false, the step is only known to have started.
  };

  /// The time of the latest step known to have finished. Valid only if `search` is the current one.
  struct LatestFinished {
    int search = 0;
    int time = 0;
  };

  void reach(Visit visit) {
    if (visit.node == none || times_[visit.node] < earliest_time_) return;
    // A visit as finished subsumes a visit as started, so it gets the higher mark.
    const int mark = 2 * search_id_ + (visit.finished ? 1 : 0);
    if (marks_[visit.node] >= mark) return;
    marks_[visit.node] = mark;
    if (const StepGraph::Node& node = step_graph_.nodes[visit.node]; visit.finished)
      for (LatestFinished* latest :
           {&latest_in_block_[node.block], &latest_in_chain_[node.chain_head]})
        if (latest->search != search_id_ || latest->time < times_[visit.node])
          *latest = {search_id_, times_[visit.node]};
    queue_.push_back(visit);
  }

  const StepGraph& step_graph_;
  const std::vector<int>& times_;
  SendSignals signals_;
  std::vector<int> marks_;                       // Indexed by node: the mark of its last visit.
  std::vector<LatestFinished> latest_in_block_;  // Indexed by block.
  std::vector<LatestFinished>
      latest_in_chain_;  // Indexed by the node at the head of the relay chain.
  std::vector<Visit> queue_;
  std::vector<Visit> deferred_;  // Senders, to visit when the queue is empty.
  std::size_t next_ = 0;         // The position in `queue_`.
  int search_id_ = 0;  // Numbers the searches, so that a restart need not clear the arrays.
  int earliest_time_ = 0;
};

/// Computes vector clocks that track up to `blocks_per_sweep` blocks at once. Each component of a
/// clock is the time of the latest step of one tracked block that is known to have finished.
class VectorClockSweep {
 public:
  VectorClockSweep(const StepGraph& step_graph, std::span<const int> order,
                   const std::vector<int>& times, SendSignals signals)
      : steps_(order.size()), clocks_(order.size()) {
    const auto time_of = [&](int node) { return node == none ? none : times[node]; };
    for (int time = 0; time < length(order); ++time) {
      const StepGraph::Node& node = step_graph.nodes[order[time]];
      steps_[time] = {node.block, time_of(step_graph.previous(order[time])), time_of(node.after),
                      time_of(node.sender),
                      signal_implies_finished(step_graph, node.after, signals)};
    }
  }

  /// Computes the clocks of the steps from `first_time` to `last_time` inclusive. Component i
  /// tracks blocks[i].
  void run(std::span<const int> blocks, int first_time, int last_time) {
    VectorClock tracked_blocks = empty_clock;
    std::ranges::copy(blocks, tracked_blocks.begin());
    for (int time = first_time; time <= last_time; ++time) {
      const TimedStep& step = steps_[time];
      StepClocks clocks{empty_clock, empty_clock};
      if (step.sender >= first_time) clocks = clocks_[step.sender];
      if (step.previous >= first_time) merge(clocks.started, clocks_[step.previous].finished);
      if (step.after >= first_time)
        merge(clocks.started,
              step.after_finished ? clocks_[step.after].finished : clocks_[step.after].started);
      merge(clocks.finished, clocks.started);
      for (int component = 0; component < blocks_per_sweep; ++component)
        clocks.finished[component] =
            tracked_blocks[component] == step.block ? time : clocks.finished[component];
      clocks_[time] = clocks;
    }
  }

  /// Returns true if the step at `earlier_time`, which must be in the block that `component`
  /// tracks, happens before the step at `later_time`.
  bool ordered(int component, int earlier_time, int later_time) const {
    return clocks_[later_time].started[component] >= earlier_time;
  }

 private:
  using VectorClock = std::array<int, blocks_per_sweep>;
  static constexpr VectorClock empty_clock{none, none, none, none, none, none, none, none};

  /// A step's block and predecessors. The predecessors are given as times, or `none`.
  struct TimedStep {
    int block;
    int previous;
    int after;
    int sender;
    bool after_finished;
  };

  /// A step's vector clock when it starts and when it finishes.
  struct StepClocks {
    VectorClock started;
    VectorClock finished;
  };

  static void merge(VectorClock& into, const VectorClock& other) {
    for (int component = 0; component < blocks_per_sweep; ++component)
      into[component] = std::max(into[component], other[component]);
  }

  std::vector<TimedStep> steps_;    // Indexed by time.
  std::vector<StepClocks> clocks_;  // Indexed by time.
};

class HappensBeforeChecker {
 public:
  HappensBeforeChecker(const StepGraph& step_graph, std::span<const int> order,
                       std::span<const StepPair> pairs, SendSignals signals)
      : step_graph_(step_graph),
        order_(order),
        pairs_(pairs),
        signals_(signals),
        times_(order.size()) {
    for (int time = 0; time < length(order); ++time) times_[order[time]] = time;
  }

  std::vector<int> unordered() && {
    search();
    if (!undecided_.empty()) sweep();
    std::ranges::sort(unordered_);
    return std::move(unordered_);
  }

 private:
  int source_block(int pair) const { return step_graph_.nodes[pairs_[pair].earlier].block; }

  void search() {
    HappensBeforeSearch search(step_graph_, times_, signals_);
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
        if (!search.has_reached(earlier)) (budget > 0 ? unordered_ : undecided_).push_back(pair);
      }
    }
  }

  void sweep() {
    VectorClockSweep sweep(step_graph_, order_, times_, signals_);
    std::ranges::sort(undecided_, {}, [&](int pair) { return source_block(pair); });
    for (auto first = undecided_.begin(), end = first; first != undecided_.end(); first = end) {
      std::vector<int> blocks;
      int first_time = INT_MAX;
      int last_time = 0;
      for (; end != undecided_.end(); ++end) {
        if (blocks.empty() || blocks.back() != source_block(*end)) {
          if (blocks.size() == blocks_per_sweep) break;
          blocks.push_back(source_block(*end));
        }
        first_time = std::min(first_time, times_[pairs_[*end].earlier]);
        last_time = std::max(last_time, times_[pairs_[*end].later]);
      }
      sweep.run(blocks, first_time, last_time);
      for (int component = 0; first != end; ++first) {
        if (blocks[component] != source_block(*first)) ++component;
        const auto [earlier, later] = pairs_[*first];
        if (!sweep.ordered(component, times_[earlier], times_[later])) unordered_.push_back(*first);
      }
    }
  }

  const StepGraph& step_graph_;
  std::span<const int> order_;
  std::span<const StepPair> pairs_;
  SendSignals signals_;
  std::vector<int> times_;      // Indexed by node: its index in `order_`.
  std::vector<int> undecided_;  // The pairs whose search ran out of budget.
  std::vector<int> unordered_;
};

}  // namespace

std::vector<int> find_unordered(const StepGraph& step_graph, std::span<const int> order,
                                std::span<const StepPair> pairs, SendSignals signals) {
  if (pairs.empty()) return {};
  return HappensBeforeChecker(step_graph, order, pairs, signals).unordered();
}

}  // namespace tutti
