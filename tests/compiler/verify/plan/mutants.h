// Changes a correct plan, and reports what the plan verifier makes of the result.
#pragma once

#include <tutti/compiler/verify/plan/verify_plan.h>
#include <tutti/tests/compiler/plan/plans.h>

#include <functional>
#include <string>
#include <utility>

namespace tutti::test {

struct Subject {
  using Mutation = std::function<void(ExecutionPlan&)>;

  Subject(VerifiedSchedule verified, const LoweringOptions& options)
      : schedule(std::move(verified)), plan(lowered(schedule, options)) {}

  /// The error for a mutated copy of the plan, which ends with its kind in brackets.
  std::string error_after(const Mutation& mutate) const {
    ExecutionPlan mutant = plan;
    mutate(mutant);
    return error_of<PlanError>([&] { verify_plan(schedule, mutant); });
  }

  /// The name of that error's kind, or "accepted".
  std::string kind_after(const Mutation& mutate) const {
    ExecutionPlan mutant = plan;
    mutate(mutant);
    try {
      verify_plan(schedule, mutant);
    } catch (const PlanError& error) {
      return std::string(name(error.kind()));
    }
    return "accepted";
  }

  VerifiedSchedule schedule;
  ExecutionPlan plan;
};

}  // namespace tutti::test
