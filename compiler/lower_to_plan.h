// Lowers the dataflow of a schedule to an execution plan.
//
// The lowering may move data earlier or later, and may load where the schedule sends. It keeps the
// link of every hop, and the operands, order and rounding of every reduction. So a schedule keeps
// its link loads, and every plan of one schedule gives the same bits.
#pragma once

#include <tutti/compiler/plan/dataflow.h>
#include <tutti/compiler/plan/execution_plan.h>

namespace tutti {

/// `dataflow` must be that of `schedule`. The plan is verified against the schedule before it is
/// returned, and an InternalError reports one that fails, or options that do not go together.
ExecutionPlan lower_to_plan(const VerifiedSchedule& schedule, const Dataflow& dataflow,
                            const LoweringOptions& options);

}  // namespace tutti
