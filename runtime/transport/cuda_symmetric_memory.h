// An equal block of GPU memory on every rank of one host, which each rank maps wherever the
// hardware allows: by peer access among threads, and by CUDA IPC among processes.
#pragma once

#include <tutti/runtime/bootstrap/shm_bootstrap.h>
#include <tutti/runtime/driver/gpu.h>

#include <vector>

namespace tutti::cuda {

/// CUDA IPC shares whole pages, so exported memory must not share one with other allocations.
inline constexpr std::int64_t ipc_page_bytes = 2 << 20;

class SymmetricMemory {
 public:
  /// All ranks call this together, and all throw if it fails on any. The memory is not cleared.
  /// Whatever happens, processes must `unmap` before any of them destroys this object.
  void connect(ShmBootstrap& bootstrap, Gpu gpu, std::int64_t bytes);

  /// By rank, as this rank addresses them. Null for a rank that it is not connected to.
  const std::vector<std::byte*>& addresses() const { return addresses_; }

  /// The ranks that share this rank's process and GPU. Their blocks are adjacent, in this order.
  const std::vector<int>& local_ranks() const { return local_ranks_; }

  /// Whether each of the two can access the other's memory. Every rank has the same answer.
  bool are_connected(int a, int b) const { return access_[a][b] != 0 && access_[b][a] != 0; }

  void unmap() { imports_.clear(); }

  /// Leaves the memory allocated, for a peer that may still have it mapped.
  void leak();

 private:
  void connect_threads(ShmBootstrap& bootstrap, Gpu gpu, std::int64_t bytes);
  void connect_processes(ShmBootstrap& bootstrap, Gpu gpu, std::int64_t bytes);

  /// By rank. Threads share it, so that no block is freed while any rank's kernels can store to it.
  std::shared_ptr<std::vector<Owned>> allocations_;
  std::vector<Owned> imports_;
  std::vector<std::byte*> addresses_;
  std::vector<int> local_ranks_;
  std::vector<std::vector<std::uint8_t>> access_;  // Whether the first rank has mapped the second.
};

}  // namespace tutti::cuda
