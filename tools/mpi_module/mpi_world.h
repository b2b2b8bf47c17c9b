// The command's way to MPI. It is a module that is loaded when it is needed, so that the command
// starts where there is no MPI, and starts quickly where there is.
#pragma once

#include <tutti/runtime/communicator.h>

namespace tutti::cli {

class MpiWorld {
 public:
  virtual ~MpiWorld() = default;

  virtual int rank() const = 0;
  virtual int ranks() const = 0;
  virtual Communicator connect(const CommunicatorOptions& options) = 0;

  /// MPI's own collective, which throws a UsageError for what it does not have.
  virtual void call(CollectiveKind kind, Input input, Output output,
                    const CallOptions& options) = 0;

  /// Only once every rank has come through. A rank that ends without it makes mpirun end the rest.
  virtual void finish() = 0;
};

/// Initializes MPI.
extern "C" MpiWorld* tutti_open_mpi_world();

}  // namespace tutti::cli
