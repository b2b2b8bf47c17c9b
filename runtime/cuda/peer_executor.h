// Runs a schedule on the cuda backend, by launching the Simple kernel or the LL kernel.
//
// If the ranks are processes, each launches its own kernel without waiting for the other processes,
// and the kernels agree on a plan at their entry barrier. If the ranks are threads, they meet in a
// host barrier, and rank 0 launches one kernel on each GPU.
#pragma once

#include <tutti/runtime/common/backend_context.h>
#include <tutti/runtime/cuda/peer_connections.h>

#include <array>

namespace tutti::cuda {

class PeerExecutor final : public Executor {
 public:
  PeerExecutor(PeerConnections& peers, const PlanSet& plans);

  void run(const CallArgs& call) override;

 private:
  void run_as_process(const CallArgs& call, const BufferRegions& regions) const;
  void launch_for_threads() const;

  /// Fills in the arguments that depend on the call but not on its buffers. Returns the number of
  /// workers, which is 0 if the call moves no data.
  int prepare(KernelArgs& args, const CallArgs& call) const;

  /// Launches on this rank's stream, for all ranks that share its process and GPU.
  void launch(KernelArgs& args, int workers) const;

  PeerConnections& peers_;
  LocalRank& local_;
  Kernel kernel_;
  std::array<std::shared_ptr<PlanTables>, 3> tables_;  // Indexed by MemoryKind.
};

}  // namespace tutti::cuda
