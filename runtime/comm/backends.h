// The ways into the GPU back ends. A build without the CUDA toolkit has them too, and each of them
// throws an EnvironmentError.
#pragma once

#include <tutti/runtime/bootstrap/bootstrap.h>

namespace tutti {

constexpr bool uses_gpus(Backend backend) {
  return backend == Backend::cuda || backend == Backend::nccl;
}

/// The numbers of all that this process sees. Throws an EnvironmentError if there is none.
std::vector<int> all_gpus();

/// All ranks call it, outside any call. They go on meeting in `host`, and their data goes by the
/// back end of the options. Where `host` shares no memory, that is NCCL.
std::shared_ptr<Team> join_gpus(const std::shared_ptr<Team>& host, int rank,
                                const CommunicatorOptions& options);

/// For ranks that have no other way to meet than NCCL, once `allgather` has introduced them.
std::shared_ptr<Team> join_nccl(int rank, int ranks, const Communicator::Allgather& allgather,
                                const CommunicatorOptions& options);

/// `host` itself, unless the options ask for GPUs.
inline std::shared_ptr<Team> with_backend(const std::shared_ptr<Team>& host, int rank,
                                          const CommunicatorOptions& options) {
  return uses_gpus(options.backend) ? join_gpus(host, rank, options) : host;
}

/// With all GPUs, unless it names some or needs none.
inline CommunicatorOptions spread_over_gpus(CommunicatorOptions options) {
  if (uses_gpus(options.backend) && options.gpus.empty()) options.gpus = all_gpus();
  return options;
}

}  // namespace tutti
