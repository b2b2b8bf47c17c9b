// Builds the part of a timeout or lost-peer error that says what a rank was waiting for. The wait
// is described in terms of the schedule's steps, because the schedule is what the user can read.
#pragma once

#include <tutti/compiler/schedule/schedule.h>
#include <tutti/compiler/verify/verified_schedule.h>
#include <tutti/dsl/support/index.h>
#include <tutti/runtime/common/wait_reason.h>

namespace tutti {

/// The steps of one rank, as much of them as an error message needs. With this table, a rank need
/// not keep the schedule.
class StepTable {
 public:
  StepTable() = default;
  StepTable(const VerifiedSchedule& schedule, int rank);

  /// `step` is a StepGraph node of `rank`. If it is `none`, the message names the rank's first step
  /// that communicates with `peer`.
  Diagnostic describe_wait(WaitReason reason, int rank, int peer, int step) const;

  template <class Stream>
  friend void visit_fields(Stream& stream, StepTable& table) {
    stream(table.file_, table.first_node_, table.steps_);
  }

 private:
  struct Entry {
    Step step;
    int block = 0;      // The thread block's ID.
    int position = 0;   // Within the block.
    int sender = none;  // The rank that the step receives from, if any.
    int receiver = none;
  };

  std::string file_;
  int first_node_ = 0;
  std::vector<Entry> steps_;
};

}  // namespace tutti
