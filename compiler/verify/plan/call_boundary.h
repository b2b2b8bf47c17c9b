// Checks what must hold from one iteration to the next, and from one call to the next.
#pragma once

#include <tutti/compiler/plan/execution_plan.h>

namespace tutti::plan_verifier {

/// Checks that a plan with flags, which has no entry barrier, uses staged access and reads no
/// peer's slot.
void check_entry(const ExecutionPlan& plan);

/// Checks that before a rank leaves the call, it waits for every operation of a peer on its input
/// or output.
void check_exit(const ExecutionPlan& plan);

/// Checks that a slot's writer waits for a credit from every other rank that reads the slot. The
/// plan must have passed check_slots.
void check_slot_reuse(const ExecutionPlan& plan);

}  // namespace tutti::plan_verifier
