#pragma once

#include <tutti/runtime/bootstrap/shm_bootstrap.h>

namespace tutti {

/// Sets up shared memory among processes that some other launcher has started. Returns null if they
/// are on several hosts. If any rank passes an error, all throw it.
std::shared_ptr<ShmBootstrap> join_host(int rank, int ranks, const AllgatherFunction& allgather,
                                        const CommunicatorOptions& options,
                                        const PackedError& own_error = {});

}  // namespace tutti
