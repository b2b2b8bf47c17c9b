// Chooses a communicator's backend, from its options and from how its ranks can reach each other.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/runtime/bootstrap/message_bootstrap.h>
#include <tutti/runtime/common/backend_context.h>
#include <tutti/runtime/communicator.h>

namespace tutti {

/// Throws a UsageError if `ranks` or an option is out of range.
void check_options(int ranks, const CommunicatorOptions& options);

/// Like `check_options`, but also rejects the mpi backend. The factory functions that have no
/// Transport use this, because that backend needs one.
void check_options_without_mpi(int ranks, const CommunicatorOptions& options);

/// Collective. Finds out where the ranks are. If all are on one host and may use shared memory,
/// returns their ShmBootstrap. Otherwise returns `bootstrap`, with its hosts set. If any rank
/// passes an error, all throw it.
std::shared_ptr<Bootstrap> join_hosts(std::shared_ptr<MessageBootstrap> bootstrap,
                                      CommunicatorOptions options,
                                      const PackedError& own_error = {});

/// Collective. Creates the communicator and its backend. A MessageBootstrap first goes through
/// `join_hosts`.
Communicator make_communicator(std::shared_ptr<Bootstrap> bootstrap,
                               const CommunicatorOptions& options,
                               const PackedError& own_error = {});

// The next four functions are defined in cuda_backends.cpp. In a build without the CUDA toolkit,
// no_cuda.cpp defines them to throw an EnvironmentError.

/// Returns the device numbers of all GPUs that this process can see. Throws an EnvironmentError if
/// there are none.
TUTTI_PRIVATE_API std::vector<int> all_gpus();

/// Collective. Uses the cuda backend if the options request it, the ranks share host memory, and
/// no GPU lacks peer access to all the others. Uses the nccl backend otherwise.
Communicator make_gpu_communicator(std::shared_ptr<Bootstrap> bootstrap,
                                   const CommunicatorOptions& options);

/// Collective. Creates a communicator whose bootstrap messages and data both go through NCCL.
/// `allgather` is used only to exchange NCCL's unique ID and any setup errors.
Communicator make_nccl_communicator(int rank, int ranks, const AllgatherFunction& allgather,
                                    const CommunicatorOptions& options);

/// Implements `split` for a communicator from `make_nccl_communicator`. `members` lists the
/// parent's ranks that form the new communicator, in their new order.
Communicator split_over_nccl(Bootstrap& parent, const std::vector<int>& members,
                             const CommunicatorOptions& options);

/// Returns `options`, with `gpus` set to all GPUs if the backend uses GPUs and the list is empty.
inline CommunicatorOptions spread_over_gpus(CommunicatorOptions options) {
  if (uses_gpus(options.backend) && options.gpus.empty()) options.gpus = all_gpus();
  return options;
}

}  // namespace tutti
