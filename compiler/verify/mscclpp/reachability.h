// Decides whether one event happens before another, by a breadth-first search backward from the
// later one. In a correct plan the path is usually a few edges long.
#pragma once

#include <tutti/compiler/verify/mscclpp/event_graph.h>

#include <array>
#include <deque>
#include <vector>

namespace tutti::mscclpp {

/// Consecutive queries for the same later event continue one search. So after a change to the
/// graph, call `restart`.
class Reachability {
 public:
  /// Events are numbered through `calls` calls, as event_graph.h says.
  Reachability(const EventGraph& graph, int calls, WorkBudget& budget);

  bool happens_before(int earlier, int later);
  void restart() { start_ = none; }

 private:
  /// The highest number that one search has recorded.
  struct Mark {
    int search = none;
    int highest = none;
  };

  void start_search(int start);
  void visit(int number);
  bool is_known_earlier(int number) const;
  bool resume_above(int number);
  bool walk_reaches(int earlier, int later);

  const EventGraph& graph_;
  WorkBudget& budget_;
  int search_ = 0;
  int start_ = none;
  std::vector<int> visits_;  // For each event, the last search that reached it.
  std::vector<Mark> joins_;  // For each agent, the latest of its joins that was reached.
  std::vector<Mark> calls_;  // For each rank, the latest call in which an event was reached.
  // The events to expand. Those on the ranks of the two events go first: a long path usually stays
  // on those, while the paths through other ranks fan out.
  std::array<std::deque<int>, 2> queues_;
  int earlier_rank_ = none;
  int start_rank_ = none;
  std::vector<int> deferred_;  // Reached, but too early to matter for the queries so far.
};

}  // namespace tutti::mscclpp
