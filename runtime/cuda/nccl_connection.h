// One rank's connection to its peers through NCCL: the communicator, the staging pool that all
// plans share, and a watchdog.
//
// NCCL's kernels have no deadline, and the caller may be waiting for them inside CUDA. So each
// round kernel tells the host which group comes next, and a thread aborts NCCL if one takes too
// long.
#pragma once

#include <tutti/runtime/cuda/local_rank.h>
#include <tutti/runtime/driver/nccl_comm.h>

#include <set>
#include <thread>

namespace tutti::cuda {

class NcclConnection {
 public:
  /// All ranks call this together, and all throw if it fails on any. If `comm` is null, it makes
  /// one.
  NcclConnection(LocalRank& local, std::shared_ptr<nccl::Comm> comm);

  static std::int64_t staging_bytes(const CommunicatorOptions& options) {
    return options.staging_bytes.value_or(128 << 20);
  }

  LocalRank& local() const { return local_; }
  nccl::Comm& comm() const { return *comm_; }
  RoundCounters* counters() const { return reinterpret_cast<RoundCounters*>(pool_.get()); }
  std::byte* staging() const { return pool_.get() + sizeof(RoundCounters); }

  /// NCCL allocates at the first message between two ranks, which a call must not do. This sends
  /// those first messages. All ranks call it together.
  void connect_peers(std::span<const Round> rounds);

  /// A thread could wait, in cudaFree, for another's kernel that waits for its own. So ranks that
  /// are threads call this before and after they queue NCCL's kernels.
  void meet_threads() const;

 private:
  void watch(const std::stop_token& token);

  LocalRank& local_;
  Owned pool_;
  std::shared_ptr<nccl::Comm> comm_;
  std::set<int> receivers_;  // The peers that are connected, in each direction.
  std::set<int> senders_;
  std::jthread watchdog_;
};

}  // namespace tutti::cuda
