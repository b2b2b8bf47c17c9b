// The events of one call, and the edges that order them in every execution.
//
// A block's threads are ordered with each other only by joins: nop, barrier, and the start and end
// of the kernel. Between two joins, a thread orders only its own events. Thread k serves entry k of
// an operation on counters or ports. Two accesses to data belong to one thread at every size only
// if they have the same unit, and the same offset in their ranges.
//
// A port request is like a block of its own, with a join before its accesses and one after them.
//
// Events are numbered in topological order. All calls have the same graph, so event e of call c has
// the number e + c * size(), and an edge from the previous call has a negative source.
#pragma once

#include <tutti/compiler/verify/mscclpp/unrolled_plan.h>
#include <tutti/dsl/support/adjacency_lists.h>

#include <vector>

namespace tutti::mscclpp {

struct Event {
  Task task{};  ///< Unset for a rank's entry into the call, and for the start or end of a block.
  int rank = 0;
  int agent = none;  ///< The block, or a higher number for a port request.
  /// A join comes after every earlier event of its agent, with or without an edge.
  bool is_join = false;
  bool is_on_port = false;
  const Move* move = nullptr;  ///< If set, the event does this move on one piece.
  Piece piece{};
};

struct PortRequest {
  int queued = 0;  ///< The event of the thread that queues it.
  int started = 0;
  int finished = 0;
};

struct CounterEvents {
  std::vector<int> signals{};
  std::vector<int> waits{};
};

struct EventGraph {
  /// Event r is the entry of rank r. There the application writes its input and output.
  std::vector<Event> events{};
  AdjacencyLists predecessors{};
  /// For each event, further predecessors, which can be changed after the event has been added.
  std::vector<std::vector<int>> late_predecessors{};
  std::vector<CounterEvents> counters{};
  std::vector<std::vector<PortRequest>> ports{};
  int ranks = 0;
  int agents = 0;

  int size() const { return length(events); }
};

/// Returns the graph for an order from find_interleaving. It lacks the edges from signals to waits
/// and between the requests of a port, which sync_edges.h adds.
EventGraph build_event_graph(const UnrolledPlan& plan, const std::vector<Task>& order);

}  // namespace tutti::mscclpp
