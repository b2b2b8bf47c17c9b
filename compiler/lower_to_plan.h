// Lowers the dataflow of a schedule to an execution plan.
//
// The lowering may move data earlier or later, and may have the receiver load data that the
// schedule has the sender send. Every value that reaches an output still crosses the same links,
// and the lowering keeps the operands, order and rounding of every reduction. So a plan adds no
// traffic to any link, and all plans of one schedule give bitwise identical results.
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
