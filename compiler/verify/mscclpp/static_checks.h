// The checks of a plan that hold or fail at every size alike.
#pragma once

#include <tutti/compiler/verify/mscclpp/resolved_plan.h>

namespace tutti::mscclpp {

/// Reports `target` errors for the executor's limits, and a `hazard` if a rank has more blocks than
/// a GPU is sure to run at once.
void check_executor_limits(const Plan& plan, Findings& findings);

/// Reports a `deadlock` for a barrier that the wrong number of blocks use, and for packets that
/// miss the peer's half of a double scratch.
void check_static_deadlocks(const ResolvedPlan& resolved, Findings& findings);

/// Reports a `race` if a range of plain data overlaps one of packets, whatever shares of them block
/// groups take. A reader could take the data for a flag, however the two are ordered. The other
/// checks can then treat the two as separate memory. If one scratch has both, it warns of a
/// `hazard`, because they overlap between calls of different sizes.
void check_packet_overlap(const ResolvedPlan& resolved, Findings& findings);

}  // namespace tutti::mscclpp
