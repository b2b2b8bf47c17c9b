// Bounds the work of verifying one plan, so that a small file cannot demand a large amount of it.
#pragma once

#include <tutti/dsl/error.h>
#include <tutti/dsl/limits.h>

#include <cstdint>

namespace tutti::mscclpp {

/// Thrown for a plan that is past one of the verifier's limits.
class TooLargeError : public ProgramError {
 public:
  TooLargeError()
      : ProgramError("the plan is too large to verify",
                     "use fewer chunks, fewer sizes of block groups, a larger unit_size, or one "
                     "block on each side of a counter") {}
};

class WorkBudget {
 public:
  explicit WorkBudget(std::int64_t operations)
      : left_(limits::base_plan_work + operations * limits::plan_work_per_op) {}

  /// One step is about the time to follow one edge of a graph.
  void spend(std::int64_t steps) {
    left_ -= steps;
    if (left_ < 0) throw TooLargeError();
  }

 private:
  std::int64_t left_;
};

}  // namespace tutti::mscclpp
