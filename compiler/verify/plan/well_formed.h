// Checks the structural rules of execution_plan.h: the order of levels, the lists of peers, the
// operands, and the chunk ranges. slots.h checks the layout and the use of the slots.
#pragma once

#include <tutti/compiler/plan/execution_plan.h>
#include <tutti/compiler/verify/verified_schedule.h>

namespace tutti::plan_verifier {

/// Throws a PlanError if the plan is malformed. If it returns, the plan's collective is the
/// schedule's, and every index in the plan is in range, except for the `writer` and `offset` of a
/// slot, which check_slots checks.
void check_well_formed(const VerifiedSchedule& schedule, const ExecutionPlan& plan);

}  // namespace tutti::plan_verifier
