// Executes a schedule's steps symbolically, to get the expressions that the plan must reproduce.
#pragma once

#include <tutti/compiler/verify/plan/expression_table.h>
#include <tutti/compiler/verify/verified_schedule.h>

#include <vector>

namespace tutti::plan_verifier {

/// Returns the expression in each output chunk, indexed by rank and chunk, with `none` for a chunk
/// that stays undefined, and no entries for a rank that has no output. `collective` is the
/// schedule's, in the plan's in-place mode.
std::vector<std::vector<int>> schedule_outputs(const VerifiedSchedule& schedule,
                                               const Collective& collective,
                                               ExpressionTable& expressions);

}  // namespace tutti::plan_verifier
