// Lowers the dataflow of a schedule to an execution plan.
//
// The lowering may move data earlier or later, and may load where the schedule sends. It keeps the
// link of every hop, and the operands, order and rounding of every reduction. So a schedule keeps
// its link loads, and every plan of one schedule gives the same bits.
#pragma once

#include <tutti/compiler/plan/dataflow.h>
#include <tutti/compiler/plan/execution_plan.h>
#include <tutti/dsl/api.h>

namespace tutti {

/// Returns the execution plan, verified against `schedule`. `dataflow` must have been built from
/// `schedule`. Throws an InternalError if the options are incompatible or the plan fails
/// verification.
TUTTI_PRIVATE_API ExecutionPlan lower_to_plan(const VerifiedSchedule& schedule,
                                              const Dataflow& dataflow,
                                              const LoweringOptions& options);

}  // namespace tutti
