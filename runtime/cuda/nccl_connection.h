// One rank's connection to its peers through NCCL: the NCCL communicator, the staging pool that all
// plans share, and a watchdog thread. If the cuda backend was requested, the ranks of one host also
// map each other's pools through CUDA IPC, and their data bypasses NCCL.
//
// NCCL's kernels have no timeout, and the application may be waiting for them inside CUDA, where
// tutti cannot intervene. So each round kernel writes to RankStatus which group of messages comes
// next. The watchdog polls those words, and aborts NCCL if one group takes longer than the timeout.
#pragma once

#include <tutti/runtime/cuda/device_buffer_access.h>
#include <tutti/runtime/cuda/local_rank.h>
#include <tutti/runtime/driver/nccl_comm.h>
#include <tutti/runtime/transport/cuda_symmetric_memory.h>

#include <set>
#include <thread>

namespace tutti::cuda {

class NcclConnection {
 public:
  /// Collective. Creates an NCCL communicator if `comm` is null. If any rank fails, all throw.
  NcclConnection(LocalRank& local, std::shared_ptr<nccl::Comm> comm);

  static std::int64_t staging_bytes(const CommunicatorOptions& options) {
    return options.staging_bytes.value_or(128 << 20);
  }

  LocalRank& local() const { return local_; }
  nccl::Comm& comm() const { return *comm_; }
  const std::shared_ptr<nccl::Comm>& shared_comm() const { return comm_; }
  RoundCounters* counters() const { return reinterpret_cast<RoundCounters*>(pool_); }
  std::byte* staging() const { return pool_ + sizeof(RoundCounters); }

  /// Returns the table of pools in GPU memory, and the index of a rank's pool in that table.
  const RoundPeer* peers() const { return reinterpret_cast<const RoundPeer*>(peer_table_.get()); }
  int pool_index(int rank) const {
    return fifos_.pools.empty() ? 0 : local_.bootstrap.local_rank_of(rank);
  }

  bool maps_pools() const { return mapped_pools_.has_value(); }

  /// Returns whether this rank and `peer` have mapped each other's pools.
  bool is_mapped(int peer) const;
  const DeviceFifos& fifos() const { return fifos_; }

  /// Collective. Creates another NCCL communicator with the same ranks.
  std::shared_ptr<nccl::Comm> connect_comm() const;

  /// See BackendContext::disconnect.
  void disconnect();

  /// Collective. Sends one byte over each connection in `rounds` that has not been used yet. NCCL
  /// allocates memory at the first message between two ranks, which can synchronize the device.
  /// Calling this during a load keeps that allocation out of the later calls.
  void connect_peers(std::span<const Round> rounds);

  /// A barrier if the ranks are threads, and otherwise a no-op. Call this before and after queuing
  /// NCCL's kernels. Without it, one thread could block in cudaFree on a second thread's kernel,
  /// while that kernel waits for one that the first thread has yet to launch.
  void thread_barrier() const;

 private:
  void allocate_pool();
  void run_watchdog(const std::stop_token& token);

  LocalRank& local_;
  OwnedMemory private_pool_;  // Null if the pool is in `mapped_pools_`.
  std::optional<SymmetricMemory> mapped_pools_;
  std::byte* pool_ = nullptr;
  DeviceFifos fifos_;
  OwnedMemory peer_table_;
  std::shared_ptr<nccl::Comm> comm_;
  std::set<int> receivers_;  // The peers that `connect_peers` has already sent to.
  std::set<int> senders_;    // The peers that `connect_peers` has already received from.
  std::jthread watchdog_;
};

}  // namespace tutti::cuda
