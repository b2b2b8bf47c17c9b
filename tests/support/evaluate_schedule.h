// A reference interpreter for schedules. It runs the steps one at a time on plain arrays, with
// unbounded FIFOs, and shares only the per-element arithmetic with the runtime.
#pragma once

#include <tutti/compiler/verify/verified_schedule.h>
#include <tutti/tools/workload/rank_buffers.h>

#include <vector>

namespace tutti::test {

using Bytes = std::vector<std::byte>;

/// Returns the output buffers that `schedule` computes from `inputs`. Both are indexed by rank.
/// Output parts that the collective leaves unspecified are zero.
std::vector<Bytes> evaluate_schedule(const VerifiedSchedule& schedule, bool in_place,
                                     const Workload& workload, const std::vector<Bytes>& inputs);

}  // namespace tutti::test
