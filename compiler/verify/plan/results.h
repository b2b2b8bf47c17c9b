// Executes one iteration of a plan symbolically, and compares its outputs with the schedule's.
#pragma once

#include <tutti/compiler/verify/plan/plan_index.h>
#include <tutti/compiler/verify/verified_schedule.h>

namespace tutti::plan_verifier {

/// Checks that each output that the collective specifies comes from the same reductions and hops as
/// in the schedule, and that under avg it is divided exactly once, by the number of inputs reduced
/// into it. Also checks that no other output is written. The plan must be free of races.
void check_results(const VerifiedSchedule& schedule, const PlanIndex& index);

}  // namespace tutti::plan_verifier
