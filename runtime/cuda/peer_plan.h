#pragma once

#include <tutti/runtime/cuda/gpu_team.h>

namespace tutti::cuda {

/// The interpreter, on GPUs that write to each other's memory: by peer access among threads, and by
/// IPC among processes.
std::unique_ptr<GpuPlan> make_peer_plan(GpuTeam& team, const Script& script, int number);

}  // namespace tutti::cuda
