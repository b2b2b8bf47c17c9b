// Finds out which processes are on the same host, and sets up shared memory among those. So far
// the processes can communicate only through an allgather.
#pragma once

#include <tutti/runtime/bootstrap/shm_bootstrap.h>

namespace tutti {

struct HostGroup {
  std::vector<int> hosts;  ///< See Bootstrap::hosts.
  /// The bootstrap of the ranks on this rank's host. Null if the ranks share no memory.
  std::shared_ptr<ShmBootstrap> local{};

  bool is_one_host() const { return local && local->ranks() == std::ssize(hosts); }
};

/// Returns a hash of the boot ID, the host name, the PID and network namespaces, and `host_id`.
/// Processes count as being on one host if their hashes are equal. They then see the same process
/// IDs, which they need to open a segment through /proc.
TUTTI_PRIVATE_API std::uint64_t host_hash(int host_id);

/// Collective. The lowest rank of each host creates a shared-memory segment, and the host's other
/// ranks open it. With the mpi backend no rank does, and with the nccl backend none does unless all
/// are on one host. `own_error` is an earlier setup error of this rank, if any. If any rank passes
/// such an error, or fails here, all ranks throw. On one host, `transport` becomes
/// ShmBootstrap::Settings::application_transport.
HostGroup join_host(int rank, int ranks, const AllgatherFunction& allgather,
                    const CommunicatorOptions& options, const PackedError& own_error = {},
                    const std::shared_ptr<Transport>& transport = nullptr);

}  // namespace tutti
