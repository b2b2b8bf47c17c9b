// The interface through which the `tutti` command uses MPI. The implementation is a module that is
// loaded on demand, so that the command starts without MPI installed, and starts quickly with it.
#pragma once

#include <tutti/runtime/communicator.h>
#include <tutti/tools/workload/p2p_workload.h>

namespace tutti::cli {

class MpiWorld {
 public:
  virtual ~MpiWorld() = default;

  virtual int rank() const = 0;
  virtual int ranks() const = 0;
  /// Creates a communicator over MPI_COMM_WORLD. Every rank must call this function.
  virtual Communicator connect(const CommunicatorOptions& options) = 0;

  /// Runs MPI's own collective. Throws a UsageError for a call that MPI does not support.
  virtual void call(CollectiveKind kind, Input input, Output output,
                    const CallOptions& options) = 0;

  /// Runs MPI_Sendrecv or MPI_Alltoallv. Throws a UsageError for a call that MPI does not support.
  virtual void call_p2p(const P2pCall& call) = 0;

  /// Finalizes MPI. Call only after every rank has succeeded: if a rank exits without this call,
  /// mpirun kills the others.
  virtual void finalize() = 0;
};

/// Initializes MPI, and returns an object that lives until the process exits.
extern "C" MpiWorld* tutti_open_mpi_world();

}  // namespace tutti::cli
