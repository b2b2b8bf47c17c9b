// A direct evaluation of a schedule: its steps run one after the other on plain arrays, with FIFOs
// that never fill. It shares only the arithmetic on one element with the runtime.
#pragma once

#include <tutti/compiler/verify/verified_schedule.h>
#include <tutti/tools/workload/rank_buffers.h>

#include <vector>

namespace tutti::test {

using Bytes = std::vector<std::byte>;

/// Takes and returns a buffer for each rank. Parts that the collective leaves unspecified hold
/// whatever the steps have put there.
std::vector<Bytes> evaluate_schedule(const VerifiedSchedule& schedule, bool in_place,
                                     const Workload& workload, const std::vector<Bytes>& inputs);

}  // namespace tutti::test
