// Mutates a correct plan, and returns the plan verifier's verdict on the mutant.
#pragma once

#include <tutti/compiler/verify/plan/verify_plan.h>
#include <tutti/tests/compiler/plan/plans.h>

#include <functional>
#include <string>
#include <utility>

namespace tutti::test {

struct PlanUnderTest {
  using Mutation = std::function<void(ExecutionPlan&)>;

  PlanUnderTest(VerifiedSchedule verified, const LoweringOptions& options)
      : schedule(std::move(verified)), plan(lowered(schedule, options)) {}

  /// Returns the error for a mutated copy of the plan. The text ends with the kind in brackets.
  std::string error_after(const Mutation& mutate) const {
    ExecutionPlan mutant = plan;
    mutate(mutant);
    return error_of<PlanError>([&] { verify_plan(schedule, mutant); });
  }

  /// Returns the kind of error for a mutated copy of the plan, or "accepted".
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
