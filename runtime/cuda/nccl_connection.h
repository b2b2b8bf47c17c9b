// One rank's connection to its peers through NCCL: the NCCL communicator, the staging pool that all
// plans share, and a watchdog thread.
//
// NCCL's kernels have no timeout, and the application may be waiting for them inside CUDA, where
// tutti cannot intervene. So each round kernel writes to RankStatus which group of messages comes
// next. The watchdog polls those words, and aborts NCCL if one group takes longer than the timeout.
#pragma once

#include <tutti/runtime/cuda/local_rank.h>
#include <tutti/runtime/driver/nccl_comm.h>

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
  RoundCounters* counters() const { return reinterpret_cast<RoundCounters*>(pool_.get()); }
  std::byte* staging() const { return pool_.get() + sizeof(RoundCounters); }

  /// Collective. Sends one byte over each connection in `rounds` that has not been used yet. NCCL
  /// allocates memory at the first message between two ranks, which can synchronize the device.
  /// Calling this during a load keeps that allocation out of the later calls.
  void connect_peers(std::span<const Round> rounds);

  /// A barrier if the ranks are threads, and otherwise a no-op. Call this before and after queuing
  /// NCCL's kernels. Without it, one thread could block in cudaFree on a second thread's kernel,
  /// while that kernel waits for one that the first thread has yet to launch.
  void thread_barrier() const;

 private:
  void run_watchdog(const std::stop_token& token);

  LocalRank& local_;
  OwnedMemory pool_;
  std::shared_ptr<nccl::Comm> comm_;
  std::set<int> receivers_;  // The peers that `connect_peers` has already sent to.
  std::set<int> senders_;    // The peers that `connect_peers` has already received from.
  std::jthread watchdog_;
};

}  // namespace tutti::cuda
