// Builds the part of a timeout or lost-peer error that says what a rank was waiting for.
#pragma once

#include <tutti/compiler/verify/verified_schedule.h>
#include <tutti/runtime/common/wait_reason.h>

namespace tutti {

/// Describes a wait of an execution plan in terms of the schedule's steps, because the schedule is
/// what the user can read. If `step` is `none`, names the rank's first step that communicates with
/// `peer`.
Diagnostic describe_wait(const VerifiedSchedule& schedule, WaitReason reason, int rank, int peer,
                         int step);

}  // namespace tutti
