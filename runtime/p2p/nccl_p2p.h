// The P2pTransport between GPUs that tutti cannot reach through shared memory.
//
// The transfers that are posted together become one NCCL group, in which each is a header and then
// its data. NCCL runs the groups of a communicator one after another, so a transfer also waits for
// those that were posted before it. NCCL does not check sizes, and a mismatch may block the group.
// So the headers are in mapped host memory, where the host checks each as soon as it arrives.
#pragma once

#include <tutti/runtime/driver/nccl_comm.h>
#include <tutti/runtime/p2p/transfer.h>

namespace tutti::nccl {

/// Allocates pinned memory, so it must be called during setup. `bootstrap` must outlive the result.
std::unique_ptr<P2pTransport> make_p2p(Bootstrap& bootstrap, std::shared_ptr<Comm> comm);

}  // namespace tutti::nccl
