// Checks an execution plan against the schedule that it was lowered from. The verifier does not use
// the lowering's dataflow or passes, only the same analyses of the schedule (compiler/analysis). It
// takes time and memory nearly linear in the plan and the schedule. docs/execution-plan.md has its
// rules.
#pragma once

#include <tutti/compiler/plan/execution_plan.h>
#include <tutti/compiler/verify/plan/plan_error.h>
#include <tutti/compiler/verify/verified_schedule.h>

namespace tutti {

/// Throws a PlanError for the first fault that it finds. The plan may be arbitrarily malformed.
void verify_plan(const VerifiedSchedule& schedule, const ExecutionPlan& plan);

}  // namespace tutti
