// Checks that the accesses of one iteration do not race.
#pragma once

#include <tutti/compiler/verify/plan/plan_index.h>

namespace tutti::plan_verifier {

/// Checks that any two accesses to one location, of which at least one writes, are ordered. A is
/// ordered before B if it is at a lower level of the same rank, or if B's rank has already waited
/// for A's rank at A's level or higher. Ordering through a third rank does not count. In a plan
/// with flags, reads of slots are not checked, because the flag orders them after the write. The
/// plan must be free of deadlock.
void check_races(const PlanIndex& index);

}  // namespace tutti::plan_verifier
