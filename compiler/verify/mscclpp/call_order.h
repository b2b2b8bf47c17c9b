// Orders events of different calls by whole calls of ranks, with no search. This settles nearly all
// conflicts in a double scratch, where a search would have to cross the entire call in between.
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
  /// Returns whether `rank` cannot leave a call before `peer` has entered it.
  bool hears_from(int rank, int peer);

  const EventGraph& graph_;
  WorkBudget& budget_;
  std::vector<int> exit_ranks_;  // For each event, a rank that leaves the call after it, or `none`.
  // For each 64 peers, and each rank: the peers that it hears from. Computed when first needed.
  std::vector<std::vector<std::uint64_t>> heard_;
};

}  // namespace tutti::mscclpp
