// Upgrades processes that can reach each other only through an allgather to shared memory, if all
// of them are on one host.
#pragma once

#include <tutti/runtime/bootstrap/shm_bootstrap.h>

namespace tutti {

/// Collective. Rank 0 creates a shared-memory segment, and the other ranks open it. Returns null if
/// the ranks are on several hosts. If any rank passes `own_error` or fails, all ranks throw.
std::shared_ptr<ShmBootstrap> join_host(int rank, int ranks, const AllgatherFunction& allgather,
                                        const CommunicatorOptions& options,
                                        const PackedError& own_error = {});

}  // namespace tutti
