// Orders events by the entries of ranks into calls, with no search. That settles nearly all
// conflicts between calls, for which a search would have to cross up to a whole call.
#pragma once

#include <tutti/compiler/verify/mscclpp/event_graph.h>

#include <cstdint>
#include <vector>

namespace tutti::mscclpp {

class CallOrder {
 public:
  CallOrder(const EventGraph& graph, WorkBudget& budget);

  /// Returns true only if `earlier` happens before `later`. False means that it is not known.
  bool proves_order(int earlier, int later);

 private:
  /// Bit k stands for the entry of the k-th of 64 consecutive ranks.
  struct KnownEntries {
    std::vector<std::uint64_t> at_event;  // The entries that happen before each event.
    std::vector<std::uint64_t> at_exit;   // Those before each rank leaves the call.
  };

  /// Returns the entries of the 64 ranks that include `rank`, and computes them if necessary.
  const KnownEntries& entries_around(int rank);

  const EventGraph& graph_;
  WorkBudget& budget_;
  std::vector<int> exit_ranks_;  // For each event, a rank that leaves the call after it, or `none`.
  std::vector<KnownEntries> entries_;
};

}  // namespace tutti::mscclpp
