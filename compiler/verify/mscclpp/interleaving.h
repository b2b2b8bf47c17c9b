// Runs the blocks of one call without data, to find deadlocks.
//
// A block runs its tasks one after another, because it gets no further than its slowest thread. A
// port never blocks, so its requests take effect when they are queued.
//
// No task can block another that is ready, unless the two wait on one counter. So if the waits on
// each counter are ordered, one interleaving stands for all. Otherwise the waits compete, and every
// choice of the winner is tried.
#pragma once

#include <tutti/compiler/verify/mscclpp/unrolled_plan.h>

#include <vector>

namespace tutti::mscclpp {

/// Returns an order in which the tasks can finish, or reports a `deadlock`. Of the tasks that meet
/// at a barrier, the order has only one.
std::vector<Task> find_interleaving(const UnrolledPlan& plan, WorkBudget& budget,
                                    Findings& findings);

/// Reports a `deadlock` if any choice among the waits on the `contended` counters leads to one.
void check_all_interleavings(const UnrolledPlan& plan, const std::vector<int>& contended,
                             WorkBudget& budget, Findings& findings);

/// Counters are never reset. This reports a `deadlock` for one that loses value with each call, or
/// else a `race` for one that gains value and is waited on.
void check_counter_balance(const UnrolledPlan& plan, Findings& findings);

}  // namespace tutti::mscclpp
