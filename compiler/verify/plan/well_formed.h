// Checks that a plan is well formed: the rules of execution_plan.h that concern one operation or
// one list at a time.
#pragma once

#include <tutti/compiler/plan/execution_plan.h>
#include <tutti/compiler/verify/verified_schedule.h>

namespace tutti::plan_verifier {

/// Throws a PlanError if the plan is malformed. If it returns, every index in the plan is in range,
/// and the plan's collective is the schedule's.
void check_well_formed(const VerifiedSchedule& schedule, const ExecutionPlan& plan);

}  // namespace tutti::plan_verifier
