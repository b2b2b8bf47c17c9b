#include <tutti/compiler/verify/mscclpp/reachability.h>

#include <algorithm>

namespace tutti::mscclpp {

Reachability::Reachability(const EventGraph& graph, int calls, WorkBudget& budget)
    : graph_(graph),
      budget_(budget),
      visits_(std::size_t{1} * calls * graph.size(), none),
      joins_(graph.agents),
      calls_(graph.ranks) {}

bool Reachability::happens_before(int earlier, int later) {
  // The accesses after one join have only that predecessor, so they can share a search.
  if (const int event = later % graph_.size();
      graph_.events[event].move != nullptr && graph_.predecessors[event].size() == 1) {
    later += graph_.predecessors[event][0] - event;
    if (earlier == later) return true;
  }
  if (earlier >= later) return false;
  earlier_rank_ = graph_.events[earlier % graph_.size()].rank;
  if (later != start_) start_search(later);

  constexpr int steps_before_walk = 32;
  for (int steps = 0; !is_known_earlier(earlier); ++steps) {
    if (steps == steps_before_walk && walk_reaches(earlier, later)) return true;
    std::deque<int>& queue = queues_[queues_[0].empty() ? 1 : 0];
    if (queue.empty() && !resume_above(earlier)) return false;
    const int number = queue.front();
    queue.pop_front();
    if (number < earlier) {
      deferred_.push_back(number);
      continue;
    }
    const int event = number % graph_.size();
    budget_.spend(1 + length(graph_.predecessors[event]) + length(graph_.late_predecessors[event]));
    for (const int predecessor : graph_.predecessors[event]) visit(number - event + predecessor);
    for (const int predecessor : graph_.late_predecessors[event])
      visit(number - event + predecessor);
  }
  return true;
}

/// Follows one path backward from `later`, and returns true if it proves the order. Where data has
/// gone around a ring, a breadth-first search visits the whole ring at every level. This path
/// crosses to another rank whenever it can, until it is on the rank of `earlier`.
bool Reachability::walk_reaches(int earlier, int later) {
  const int agent = graph_.events[earlier % graph_.size()].agent;
  for (int number = later; number > earlier;) {
    const int event = number % graph_.size();
    const Event& current = graph_.events[event];
    if (current.is_join && agent != none && current.agent == agent) return true;
    std::pair best(false, none);
    const auto consider = [&](int predecessor) {
      const int candidate = number - event + predecessor;
      if (candidate < earlier || candidate >= number) return;
      const int rank = graph_.events[candidate % graph_.size()].rank;
      const bool stays = rank == current.rank;
      best =
          std::max(best, {stays == (current.rank == earlier_rank_ && number != later), candidate});
    };
    budget_.spend(1 + length(graph_.predecessors[event]) + length(graph_.late_predecessors[event]));
    std::ranges::for_each(graph_.predecessors[event], consider);
    std::ranges::for_each(graph_.late_predecessors[event], consider);
    number = best.second;
    if (number == earlier) return true;
  }
  return false;
}

void Reachability::start_search(int start) {
  ++search_;
  start_ = start;
  start_rank_ = graph_.events[start % graph_.size()].rank;
  for (std::deque<int>& queue : queues_) queue.clear();
  deferred_.clear();
  visit(start);
}

void Reachability::visit(int number) {
  if (number < 0 || std::exchange(visits_[number], search_) == search_) return;
  const auto raise = [&](Mark& mark, int value) {
    mark = {search_, mark.search == search_ ? std::max(mark.highest, value) : value};
  };
  const Event& event = graph_.events[number % graph_.size()];
  queues_[event.rank == earlier_rank_ || event.rank == start_rank_ ? 0 : 1].push_back(number);
  raise(calls_[event.rank], number / graph_.size());
  if (event.is_join) raise(joins_[event.agent], number);
}

bool Reachability::is_known_earlier(int number) const {
  if (visits_[number] == search_) return true;
  const auto highest = [&](const Mark& mark) {
    return mark.search == search_ ? mark.highest : none;
  };
  const int call = number / graph_.size();
  const Event& event = graph_.events[number % graph_.size()];
  // Every event of a rank is after its entry, and after the blocks of the previous call.
  const bool is_entry = number % graph_.size() < graph_.ranks;
  if (!event.is_on_port && highest(calls_[event.rank]) >= call + (is_entry ? 0 : 1)) return true;
  return event.agent != none && highest(joins_[event.agent]) > number;
}

bool Reachability::resume_above(int number) {
  budget_.spend(length(deferred_));
  const auto resumed = std::ranges::partition(deferred_, [&](int other) { return other < number; });
  queues_[1].insert(queues_[1].end(), resumed.begin(), resumed.end());
  deferred_.erase(resumed.begin(), resumed.end());
  return !queues_[1].empty();
}

}  // namespace tutti::mscclpp
