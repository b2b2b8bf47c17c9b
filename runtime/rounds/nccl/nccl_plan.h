#pragma once

#include <tutti/runtime/cuda/gpu_team.h>
#include <tutti/runtime/driver/nccl_comm.h>

namespace tutti::nccl {

/// Queues a kernel for each round's steps, and then a group for its messages.
std::unique_ptr<cuda::GpuPlan> make_nccl_plan(cuda::GpuTeam& team, Comm& comm, const Script& script,
                                              int number);

}  // namespace tutti::nccl
