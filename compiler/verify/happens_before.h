// The happens-before relation on steps. Step A happens before step B if A has finished before B
// accesses any data.
//
// That holds if a path leads from A to B through program order within blocks, dependencies and
// messages. A path of messages alone does not count, because the steps of a relay chain run
// concurrently.
#pragma once

#include <tutti/compiler/analysis/step_graph.h>

#include <span>
#include <vector>

namespace tutti {

/// Two steps of one rank. `earlier` precedes `later` in the topological order.
struct StepPair {
  int earlier = 0;
  int later = 0;
};

/// Whether the signal of an `s` step means that the step has finished, or only that it has started.
/// The second case models the rccl runtime under the LL protocol.
enum class SendSignals : bool { when_finished, early };

/// Returns the indices, ascending, of the pairs in which `earlier` does not happen before `later`.
/// `order` lists all StepGraph nodes in a topological order, as dry_run returns them. For speed,
/// pairs with the same `later` should be adjacent, so that they share one search.
std::vector<int> find_unordered(const StepGraph& step_graph, std::span<const int> order,
                                std::span<const StepPair> pairs, SendSignals signals);

}  // namespace tutti
