// Lets the shared-memory transport of p2p/shm_p2p.h move GPU buffers. The host drives that
// transport, and each of its copies is a cudaMemcpyAsync on a stream of its own.
#pragma once

#include <tutti/runtime/cuda/local_rank.h>
#include <tutti/runtime/p2p/transfer.h>
#include <tutti/runtime/transport/cuda_ipc_registry.h>

namespace tutti::cuda {

/// Where the FIFOs' slots are. Each rank's pool has a FIFO for each TrafficClass and local sender.
struct DeviceFifos {
  std::vector<std::byte*> pools{};  ///< Indexed by local rank. Null for a pool that is not mapped.
  std::int64_t offset = 0;          ///< The start of the FIFOs in a pool.
  std::int64_t bytes = 0;           ///< Of all FIFOs in a pool, as `bytes_for` returns it.

  /// Returns the space for one rank's FIFOs, which is about a quarter of `staging_bytes`.
  static std::int64_t bytes_for(std::int64_t staging_bytes, int local_ranks);
};

/// `registry` may be null. With `has_nccl`, the peers whose pools are not mapped are left to NCCL.
/// Without it, their messages pass through host memory.
std::unique_ptr<BufferAccess> make_buffer_access(const LocalRank& local, TrafficClass traffic,
                                                 DeviceFifos fifos, IpcRegistry* registry,
                                                 bool has_nccl);

}  // namespace tutti::cuda
