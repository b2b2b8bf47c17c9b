// Starts the ranks of `run` and `bench`: as threads of this process, or as one rank per process
// under mpirun.
#pragma once

#include <tutti/tools/mpi_module/mpi_world.h>
#include <tutti/tools/workload/seeded_data.h>

#include <functional>

namespace tutti::cli {

class Launcher {
 public:
  /// Initializes MPI if `needs_mpi` is set, the backend is mpi, or mpirun started several
  /// processes.
  explicit Launcher(const CommunicatorOptions& options, bool needs_mpi = false);

  /// Returns the handle to MPI_COMM_WORLD, or null if the ranks are threads.
  MpiWorld* world() const { return world_; }

  /// Returns whether this process hosts rank 0. Only that process prints results.
  bool has_rank_zero() const { return world_ == nullptr || world_->rank() == 0; }

  /// Throws an EnvironmentError if the buffers of this host's ranks exceed its physical memory. GPU
  /// backends are not checked.
  void require_memory(const Collective& collective, const Workload& workload) const;

  /// Runs `body` on every rank. If MPI is in use, throws a UsageError unless there is exactly one
  /// process per rank, and finalizes MPI at the end, so it may be called only once.
  void run(int ranks, const std::function<void(Communicator&)>& body) const;

 private:
  CommunicatorOptions options_;
  MpiWorld* world_ = nullptr;
};

/// Returns the total count of wrong elements on all ranks, with a description of the first. Every
/// rank must call this function.
WrongElements merge_wrong_elements(Communicator& communicator, const WrongElements& local);

}  // namespace tutti::cli
