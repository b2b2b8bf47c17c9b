// Sets up shared memory among processes that so far can communicate only through an allgather. This
// is possible if all of them are on one host.
#pragma once

#include <tutti/runtime/bootstrap/shm_bootstrap.h>

namespace tutti {

/// Collective. Rank 0 creates a shared-memory segment, and the other ranks open it. Returns null if
/// the ranks are on several hosts. `own_error` is an earlier setup error of this rank, if any. If
/// any rank passes such an error, or fails here, all ranks throw.
std::shared_ptr<ShmBootstrap> join_host(int rank, int ranks, const AllgatherFunction& allgather,
                                        const CommunicatorOptions& options,
                                        const PackedError& own_error = {});

}  // namespace tutti
