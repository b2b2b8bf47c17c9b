// Launches the Simple or the LL kernel for a schedule.
//
// A process launches for itself and does not wait for its peers' hosts; the kernels agree on a plan
// at their entry barrier. Threads meet on the host, and one of them launches once for each GPU.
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

  /// Fills in what depends on the call but not on its buffers. Returns the number of workers.
  int prepare(KernelArgs& args, const CallArgs& call) const;

  /// Launches on this rank's stream, for all ranks that share its process and GPU.
  void launch(KernelArgs& args, int workers) const;

  PeerConnections& peers_;
  LocalRank& local_;
  Kernel kernel_;
  std::array<std::shared_ptr<PlanTables>, 3> tables_;  // By MemoryKind.
};

}  // namespace tutti::cuda
