// Executes one iteration of a plan symbolically, and compares its outputs with the schedule's.
#pragma once

#include <tutti/compiler/verify/plan/plan_index.h>
#include <tutti/compiler/verify/verified_schedule.h>

namespace tutti::plan_verifier {

/// Checks that each specified output has the schedule's expression, hops included, and is divided
/// once by its number of contributions, and that no other output is written. The plan must be free
/// of races.
void check_results(const VerifiedSchedule& schedule, const PlanIndex& index);

}  // namespace tutti::plan_verifier
