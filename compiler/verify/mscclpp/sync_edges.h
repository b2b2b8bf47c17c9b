// Adds the edges from signals to waits, and between the requests of a port.
//
// If a counter's signals are ordered, and each of its waits starts after the last has returned, the
// n-th wait comes after the n-th signal, less the initial value. The pass first assumes that of
// every counter, and likewise that each port's requests are queued in order. It then checks the
// assumptions on the resulting graph. That is not circular: take the first edge that some execution
// violates. All earlier edges held, so the signals and waits until then were in order, and that
// edge holds too.
//
// Where an assumption fails, the pass removes those edges. It then adds an edge from a signal to a
// wait only if the other signals cannot be enough for that wait, until no more can be added.
#pragma once

#include <tutti/compiler/verify/mscclpp/event_graph.h>

#include <vector>

namespace tutti::mscclpp {

/// Returns the counters whose waits may be unordered.
std::vector<int> add_sync_edges(EventGraph& graph, const std::vector<Counter>& counters,
                                WorkBudget& budget);

}  // namespace tutti::mscclpp
