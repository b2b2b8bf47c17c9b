// Where the ranks of `run` and `bench` live: as threads, or one in each process under mpirun.
#pragma once

#include <tutti/tools/mpi_module/mpi_world.h>
#include <tutti/tools/workload/seeded_data.h>

#include <functional>

namespace tutti::cli {

class Launch {
 public:
  explicit Launch(const CommunicatorOptions& options, bool needs_mpi = false);

  /// Null for threads.
  MpiWorld* world() const { return world_; }

  /// Whether this process has rank 0, which alone prints.
  bool speaks() const { return world_ == nullptr || world_->rank() == 0; }

  /// Throws an EnvironmentError where the buffers alone would not fit this machine's memory.
  void require_memory(const Collective& collective, const Workload& workload) const;

  /// Once. Under mpirun, there must be a process for each rank.
  void run(int ranks, const std::function<void(Communicator&)>& body) const;

 private:
  CommunicatorOptions options_;
  MpiWorld* world_ = nullptr;
};

/// Those of all ranks.
WrongElements add_up(Communicator& communicator, const WrongElements& own);

}  // namespace tutti::cli
