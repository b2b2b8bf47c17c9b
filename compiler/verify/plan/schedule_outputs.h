// The expressions that a schedule's own steps compute, which the plan's must equal.
#pragma once

#include <tutti/compiler/verify/plan/expression_table.h>
#include <tutti/compiler/verify/verified_schedule.h>

#include <vector>

namespace tutti::plan_verifier {

/// Returns the expression in each output chunk, by rank and then by chunk. It is `none` in a chunk
/// that stays undefined. `collective` is the schedule's, in the in-place mode of interest.
std::vector<std::vector<int>> schedule_outputs(const VerifiedSchedule& schedule,
                                               const Collective& collective,
                                               ExpressionTable& expressions);

}  // namespace tutti::plan_verifier
