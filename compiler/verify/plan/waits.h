// Matches waits with signals, and shows that the plan cannot deadlock.
//
// A wait for a signal or a flag must be for a lower level of the same iteration, and a credit wait
// is for an earlier iteration. Every wait thus points backward in the order of (iteration, level),
// so the waits cannot form a cycle, however many iterations run. Exit waits follow all levels of a
// call, so nothing in that call depends on them.
#pragma once

#include <tutti/compiler/plan/execution_plan.h>

#include <vector>

namespace tutti::plan_verifier {

class WaitChecker {
 public:
  /// The plan must have passed check_well_formed, and must outlive the checker.
  explicit WaitChecker(const ExecutionPlan& plan);

  /// Checks that every wait has its signal or credit, and that a level waits only for lower levels.
  /// check_slots covers the waits for flags.
  void check_deadlock();

  /// Checks that every signal has its wait. Call this after check_deadlock.
  void check_unused_signals() const;

 private:
  struct Signal {
    int level = 0;  // A credit has `end_of_iteration` here.
    int waiter = 0;
    bool is_awaited = false;
  };

  /// Marks a signal as awaited. Returns false if it is never sent.
  bool match(int sender, int level, int waiter);
  void check_level(int rank, const PlanLevel& level);

  const ExecutionPlan& plan_;
  std::vector<std::vector<Signal>> signals_;  // Indexed by sender; sorted by level and waiter.
};

}  // namespace tutti::plan_verifier
