// The baselines that benchmarks time alongside tutti. On a GPU, a baseline queues its work on
// `stream`.
#pragma once

#include <tutti/runtime/communicator.h>
#include <tutti/tools/workload/p2p_workload.h>

namespace tutti {

struct Baseline {
  std::function<void(CollectiveKind, const Input&, const Output&, const CallOptions&)> collective;
  std::function<void(const P2pCall&)> p2p;
};

/// Returns a baseline that runs NCCL's own collectives, sends and receives on the same ranks. Every
/// rank must call this function.
Baseline nccl_baseline(Communicator& communicator, Stream stream = nullptr);

/// Returns a baseline that only copies the rank's larger buffer within its GPU, up to `max_bytes`.
/// The baseline does not compute the collective.
Baseline copy_baseline(Communicator& communicator, std::size_t max_bytes, Stream stream = nullptr);

}  // namespace tutti
