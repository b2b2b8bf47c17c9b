// Checks the table of staging slots against the operations that use them.
#pragma once

#include <tutti/compiler/verify/plan/plan_index.h>

namespace tutti::plan_verifier {

/// Checks that each slot has exactly one write and at least one read, all of the same chunks, and
/// is laid out as execution_plan.h says. With flags, also checks that a slot is written at a lower
/// level than it is read.
void check_slots(const PlanIndex& index);

}  // namespace tutti::plan_verifier
