// Finds conflicting accesses that the event graph does not order, within a call and across calls.
#pragma once

#include <tutti/compiler/verify/mscclpp/event_graph.h>

#include <functional>

namespace tutti::mscclpp {

/// Returns whether two events of one call store the same bits.
using StoresSameValue = std::function<bool(int first, int second)>;

/// Reports a `race` for each pair of operations that has one.
void check_event_races(const UnrolledPlan& plan, const EventGraph& graph,
                       const StoresSameValue& stores_same_value, WorkBudget& budget,
                       Findings& findings);

}  // namespace tutti::mscclpp
