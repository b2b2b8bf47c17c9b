#pragma once

#include <tutti/compiler/verify/verified_schedule.h>
#include <tutti/runtime/common/wait_reason.h>

namespace tutti {

/// Words a wait of an execution plan in the terms of its schedule, which is what the user has. If
/// `step` is `none`, it names the rank's first step that communicates with the peer.
Diagnostic describe_wait(const VerifiedSchedule& schedule, WaitReason reason, int rank, int peer,
                         int step);

}  // namespace tutti
