#include <tutti/compiler/verify/mscclpp/reachability.h>
#include <tutti/compiler/verify/mscclpp/sync_edges.h>

#include <algorithm>
#include <set>

namespace tutti::mscclpp {
namespace {

class SyncEdgeFinder {
 public:
  SyncEdgeFinder(EventGraph& graph, const std::vector<Counter>& counters, WorkBudget& budget)
      : graph_(graph), counters_(counters), budget_(budget), order_(graph, 1, budget) {}

  std::vector<int> run() {
    assume_everything_is_ordered();
    while (retract_assumptions()) {
    }
    for (bool has_added = true; std::exchange(has_added, false);) {
      for (const int counter : unordered_counters_) has_added |= add_necessary_causes(counter);
      for (const int port : unordered_ports_) has_added |= add_ordered_requests(port);
    }
    std::vector<int> contended;
    for (const int counter : unordered_counters_)
      if (graph_.counters[counter].waits.size() > 1) contended.push_back(counter);
    return contended;
  }

 private:
  void add_edge(int from, int to) {
    graph_.late_predecessors[to].push_back(from);
    order_.restart();
  }

  void remove_edges_within_call(int to) {
    std::erase_if(graph_.late_predecessors[to], [](int from) { return from >= 0; });
    order_.restart();
  }

  void assume_everything_is_ordered() {
    for (int counter = 0; counter < length(counters_); ++counter) {
      const auto& [signals, waits] = graph_.counters[counter];
      for (int n = counters_[counter].initial; n < length(waits); ++n)
        add_edge(signals[n - counters_[counter].initial], waits[n]);
    }
    for (const std::vector<PortRequest>& requests : graph_.ports)
      for (int n = 1; n < length(requests); ++n)
        add_edge(requests[n - 1].finished, requests[n].started);
  }

  template <class Range, class Projection = std::identity>
  bool is_chain(const Range& events, Projection projection = {}) {
    const auto is_unordered = [&](int a, int b) { return !order_.happens_before(a, b); };
    return std::ranges::adjacent_find(events, is_unordered, projection) == events.end();
  }

  /// Returns whether each wait starts after the one before it has returned. That it returns later
  /// is not enough, since the edge that was assumed for it may be the only reason.
  bool are_serialized(const std::vector<int>& waits) {
    const auto may_compete = [&](int a, int b) {
      return std::ranges::none_of(graph_.predecessors[b], [&](int before) {
        return before == a || order_.happens_before(a, before);
      });
    };
    return std::ranges::adjacent_find(waits, may_compete) == waits.end();
  }

  /// Returns whether it removed any edges.
  bool retract_assumptions() {
    const std::size_t before = unordered_counters_.size() + unordered_ports_.size();
    for (int counter = 0; counter < length(counters_); ++counter) {
      const auto& [signals, waits] = graph_.counters[counter];
      if (waits.empty() || unordered_counters_.contains(counter) ||
          (is_chain(signals) && are_serialized(waits)))
        continue;
      unordered_counters_.insert(counter);
      for (const int wait : waits) remove_edges_within_call(wait);
    }
    for (int port = 0; port < length(graph_.ports); ++port) {
      const std::vector<PortRequest>& requests = graph_.ports[port];
      if (unordered_ports_.contains(port) || is_chain(requests, &PortRequest::queued)) continue;
      unordered_ports_.insert(port);
      for (const PortRequest& request : requests) remove_edges_within_call(request.started);
    }
    return unordered_counters_.size() + unordered_ports_.size() > before;
  }

  /// Returns a matrix whose entry [i][j] says whether `earlier[j]` happens before `later[i]`.
  std::vector<std::vector<bool>> compare_all(const std::vector<int>& earlier,
                                             const std::vector<int>& later) {
    budget_.spend(std::ssize(earlier) * std::ssize(later));
    std::vector<std::vector<bool>> matrix;
    for (const int second : later) {
      std::vector<bool>& row = matrix.emplace_back();
      for (const int first : earlier) row.push_back(order_.happens_before(first, second));
    }
    return matrix;
  }

  /// A cause is a signal, the event before one, or a rank's entry. Several signals may follow one
  /// cause, and a wait may need any one of them.
  bool add_necessary_causes(int counter) {
    const auto& [signals, waits] = graph_.counters[counter];
    std::vector<int> causes = signals;
    for (const int signal : signals) causes.push_back(graph_.predecessors[signal].back());
    for (int entry = 0; entry < graph_.ranks; ++entry) causes.push_back(entry);
    const auto wait_after_wait = compare_all(waits, waits);
    const auto wait_after_cause = compare_all(causes, waits);
    const auto signal_after_wait = compare_all(waits, signals);
    const auto signal_after_cause = compare_all(causes, signals);
    const auto count_signals_without = [&](int cause, int wait) {
      budget_.spend(length(signals) / 8);
      int count = 0;
      for (int s = 0; s < length(signals); ++s)
        if (s != cause && !signal_after_cause[s][cause] && !signal_after_wait[s][wait]) ++count;
      return count;
    };
    bool has_added = false;
    for (int w = 0; w < length(waits); ++w) {
      const auto needed =
          1 + std::ranges::count(wait_after_wait[w], true) - counters_[counter].initial;
      for (int c = 0; c < length(causes); ++c) {
        if (wait_after_cause[w][c] || causes[c] >= waits[w] ||
            count_signals_without(c, w) >= needed)
          continue;
        add_edge(causes[c], waits[w]);
        has_added = true;
      }
    }
    return has_added;
  }

  bool add_ordered_requests(int port) {
    const std::vector<PortRequest>& requests = graph_.ports[port];
    budget_.spend(std::ssize(requests) * std::ssize(requests));
    bool has_added = false;
    for (int later = 0; later < length(requests); ++later)
      for (int earlier = later - 1; earlier >= 0; --earlier) {
        if (order_.happens_before(requests[earlier].finished, requests[later].started) ||
            !order_.happens_before(requests[earlier].queued, requests[later].queued))
          continue;
        add_edge(requests[earlier].finished, requests[later].started);
        has_added = true;
      }
    return has_added;
  }

  EventGraph& graph_;
  const std::vector<Counter>& counters_;
  WorkBudget& budget_;
  Reachability order_;
  std::set<int> unordered_counters_;
  std::set<int> unordered_ports_;
};

}  // namespace

std::vector<int> add_sync_edges(EventGraph& graph, const std::vector<Counter>& counters,
                                WorkBudget& budget) {
  return SyncEdgeFinder(graph, counters, budget).run();
}

}  // namespace tutti::mscclpp
