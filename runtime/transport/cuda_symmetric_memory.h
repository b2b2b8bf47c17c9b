// Symmetric memory: an equally sized block of GPU memory on every rank of one host. Each rank maps
// the others' blocks wherever the hardware allows, by peer access among threads and by CUDA IPC
// among processes.
#pragma once

#include <tutti/runtime/bootstrap/shm_bootstrap.h>
#include <tutti/runtime/driver/gpu.h>

#include <vector>

namespace tutti::cuda {

/// CUDA IPC shares whole pages, so exported memory must not share a page with other allocations.
inline constexpr std::int64_t ipc_page_bytes = 2 << 20;

class SymmetricMemory {
 public:
  /// Collective. Allocates `bytes` of uninitialized memory on each rank, and maps the peers'
  /// blocks. If any rank fails, all throw. Even then, all processes must call `unmap` before any of
  /// them destroys this object.
  void connect(ShmBootstrap& bootstrap, Gpu gpu, std::int64_t bytes);

  /// Returns each rank's block, as this rank addresses it. Null for a rank that is not connected.
  const std::vector<std::byte*>& addresses() const { return addresses_; }

  /// Returns the ranks that share this rank's process and GPU, including this rank. Their blocks
  /// are adjacent in memory, in this order.
  const std::vector<int>& local_ranks() const { return local_ranks_; }

  /// Returns whether `a` and `b` can both access each other's memory. All ranks get the same
  /// answer.
  bool are_connected(int a, int b) const { return access_[a][b] != 0 && access_[b][a] != 0; }

  void unmap() { imports_.clear(); }

  /// Keeps the memory allocated until the process exits, because a peer may still have it mapped.
  void leak();

 private:
  void connect_threads(ShmBootstrap& bootstrap, Gpu gpu, std::int64_t bytes);
  void connect_processes(ShmBootstrap& bootstrap, Gpu gpu, std::int64_t bytes);

  /// Indexed by rank. Threads share this vector, so that no block is freed while any rank's kernels
  /// can store to it.
  std::shared_ptr<std::vector<OwnedMemory>> allocations_;
  std::vector<OwnedMemory> imports_;
  std::vector<std::byte*> addresses_;
  std::vector<int> local_ranks_;
  // `access_[a][b]` is nonzero if rank a has mapped the block of rank b.
  std::vector<std::vector<std::uint8_t>> access_;
};

}  // namespace tutti::cuda
