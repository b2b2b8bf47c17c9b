#include <tutti/compiler/verify/plan/call_boundary.h>
#include <tutti/compiler/verify/plan/races.h>
#include <tutti/compiler/verify/plan/results.h>
#include <tutti/compiler/verify/plan/slots.h>
#include <tutti/compiler/verify/plan/verify_plan.h>
#include <tutti/compiler/verify/plan/waits.h>
#include <tutti/compiler/verify/plan/well_formed.h>

namespace tutti {

// Each check relies on those before it. For example, the symbolic run in check_results stands for
// every real execution only because the plan has no race.
void verify_plan(const VerifiedSchedule& schedule, const ExecutionPlan& plan) {
  using namespace plan_verifier;
  check_well_formed(schedule, plan);
  check_entry(plan);

  const PlanIndex index(plan);
  check_slots(index);

  WaitChecker waits(plan);
  waits.check_deadlock();
  check_races(index);
  check_results(schedule, index);
  check_exit(plan);
  check_slot_reuse(plan);
  // Unused signals come last, because a missing wait is better reported as the hazard that it
  // causes.
  waits.check_unused_signals();
}

}  // namespace tutti
