// Chooses the back end of a communicator from its options and from how its ranks reach each other.
#pragma once

#include <tutti/runtime/bootstrap/bootstrap.h>
#include <tutti/runtime/common/backend_context.h>
#include <tutti/runtime/communicator.h>

namespace tutti {

/// Throws a UsageError for a value that is out of range.
void check_options(int ranks, const CommunicatorOptions& options);

/// The same, for ranks that have no Transport and so cannot use the mpi back end.
void check_options_without_mpi(int ranks, const CommunicatorOptions& options);

/// All ranks call this together. If they have only messages but turn out to be on one host, they
/// share memory, unless the options ask for the mpi back end.
Communicator make_communicator(std::shared_ptr<Bootstrap> bootstrap,
                               const CommunicatorOptions& options);

// The rest is in cuda_backends.cpp. In a build without the CUDA toolkit, each of these functions
// throws an EnvironmentError.

/// The numbers of all GPUs that this process sees. Throws an EnvironmentError if there is none.
std::vector<int> all_gpus();

/// The cuda back end if the ranks share memory, and otherwise nccl.
Communicator make_gpu_communicator(std::shared_ptr<Bootstrap> bootstrap,
                                   const CommunicatorOptions& options);

/// For ranks that can reach each other only by NCCL, once `allgather` has introduced them.
Communicator join_nccl(int rank, int ranks, const AllgatherFunction& allgather,
                       const CommunicatorOptions& options);

/// The same, for some ranks of such a communicator.
Communicator split_over_nccl(Bootstrap& parent, const std::vector<int>& members,
                             const CommunicatorOptions& options);

/// The options with all GPUs, unless they name some or need none.
inline CommunicatorOptions spread_over_gpus(CommunicatorOptions options) {
  if (uses_gpus(options.backend) && options.gpus.empty()) options.gpus = all_gpus();
  return options;
}

}  // namespace tutti
