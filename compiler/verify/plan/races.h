// Checks that the accesses of one iteration do not race.
#pragma once

#include <tutti/compiler/verify/plan/plan_index.h>

namespace tutti::plan_verifier {

/// Checks each pair of accesses to one location of which at least one writes. The earlier access
/// must be at a lower level of the same rank, or at a level that the later access's rank has itself
/// waited for. Ordering through a third rank does not count. In a plan with flags, reads of slots
/// are not checked, because the flag orders them after the write. The plan must be free of
/// deadlock.
void check_races(const PlanIndex& index);

}  // namespace tutti::plan_verifier
