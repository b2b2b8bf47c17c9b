// Whether one step has finished before another touches any data.
//
// It has if a path leads from the one to the other, by way of blocks' own sequences, dependencies
// and messages, that is not made of messages alone: the steps of one stream run at the same time.
#pragma once

#include <tutti/compiler/analysis/step_graph.h>

#include <span>
#include <vector>

namespace tutti {

/// Two steps on one rank, as they stand in the order in which the steps can run.
struct StepPair {
  int earlier = 0;
  int later = 0;
};

/// Whether the signal of an `s` step says that it has finished, or only that it has begun.
enum class SendSignals : bool { when_finished, early };

/// The positions, ascending, of the pairs that nothing orders. Pairs with the same `later` should
/// be neighbours, since they share one search.
std::vector<int> find_unordered(const StepGraph& step_graph, std::span<const int> order,
                                std::span<const StepPair> pairs, SendSignals signals);

}  // namespace tutti
