// Checks that the accesses of one iteration do not race.
#pragma once

#include <tutti/compiler/verify/plan/plan_index.h>

namespace tutti::plan_verifier {

/// Of two accesses to one place, one of which writes, the earlier must be at a lower level of the
/// same rank, or at a level that the later one's rank has itself waited for. An order that holds
/// only by way of a third rank does not count. The plan must be free of deadlock.
void check_races(const PlanIndex& index);

}  // namespace tutti::plan_verifier
