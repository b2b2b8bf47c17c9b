// One rank's connections to the GPUs of its host: the pools that the kernels communicate through,
// the size of their grids, and the mappings of the ranks' own buffers.
#pragma once

#include <tutti/runtime/cuda/local_rank.h>
#include <tutti/runtime/cuda/slicing.h>
#include <tutti/runtime/transport/cuda_ipc_registry.h>
#include <tutti/runtime/transport/cuda_symmetric_memory.h>

#include <optional>

namespace tutti::cuda {

class PeerExecutor;

class PeerConnections {
 public:
  /// What a rank that is a thread leaves for the thread that launches for all.
  struct PendingCall {
    const PeerExecutor* executor = nullptr;
    CallArgs call{};
    bool has_ordinary_memory = false;
  };

  PeerConnections(LocalRank& local, ShmBootstrap& bootstrap)
      : local_(local), bootstrap_(bootstrap) {}

  /// All ranks call this together, and all throw if it fails on any. Even then, they `disconnect`.
  void connect();

  /// See BackendContext::disconnect.
  void disconnect();

  /// Frees the pools early. All ranks call this together.
  void release();

  LocalRank& local() const { return local_; }
  ShmBootstrap& bootstrap() const { return bootstrap_; }
  const Slicer& slicer() const { return *slicer_; }
  const std::vector<int>& local_ranks() const { return memory_.local_ranks(); }
  int threads_per_block() const { return threads_per_block_; }

  /// Two ranks that the plan joins and that have no peer access, if there are any.
  std::optional<std::pair<int, int>> find_missing_link(const ExecutionPlan& plan) const;

  /// A rank that has peer access to no other GPU, and a rank on another GPU.
  std::optional<std::pair<int, int>> find_isolated_rank() const;

  /// Direct access needs all ranks to agree at the entry barrier, so it needs all links.
  bool allows_direct_access() const { return allows_direct_access_; }

  /// If so, any buffer can be accessed directly.
  bool share_one_gpu() const { return length(local_ranks()) == bootstrap_.ranks(); }

  /// Null, unless the ranks are several processes that allow direct access.
  IpcRegistry* registry() { return registry_ ? &*registry_ : nullptr; }

  /// The arguments that are the same in every launch.
  const KernelArgs& common_args() const { return args_; }

  /// For threads: by rank, and shared by all.
  std::vector<PendingCall>& pending_calls() const { return *pending_calls_; }

  /// For threads: it makes the launch's stream wait for this rank's.
  const Event& arrival() const { return *arrival_; }

 private:
  int size_grid();
  void probe();

  LocalRank& local_;
  ShmBootstrap& bootstrap_;
  int threads_per_block_ = max_threads;
  std::vector<int> gpu_groups_;  // For each rank, the first that shares its process and GPU.
  std::unique_ptr<Slicer> slicer_;
  SymmetricMemory memory_;
  Owned pool_table_;
  bool allows_direct_access_ = false;
  std::optional<IpcRegistry> registry_;
  KernelArgs args_;
  std::shared_ptr<std::vector<PendingCall>> pending_calls_;
  std::unique_ptr<Event> arrival_;
};

}  // namespace tutti::cuda
