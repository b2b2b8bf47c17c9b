// The P2pTransport between ranks that share host memory.
//
// Each ordered pair of ranks has a FIFO in shared memory, which the sender allocates at its first
// message. The sender fills a slot, and publishes it with a release store of the slot's `sequence`.
// The receiver polls that word with acquire loads, reads the slot, and returns it with a release
// store of `consumed`. Both counters start at zero and only grow.
//
// - Eager protocol. The data is copied through the slots, in as many pieces as it takes. A send is
//   complete once its last piece is in a slot. On GPUs with peer access the data goes to slots in
//   the receiver's GPU memory, and only the headers are in host memory.
// - Rendezvous protocol, for a large buffer that the receiver can access. One slot carries the
//   buffer's address. The receiver copies straight from the buffer, and the send is complete once
//   that slot has been returned.
#pragma once

#include <tutti/runtime/p2p/transfer.h>

namespace tutti {

/// `bootstrap` must have a local bootstrap. It and `buffers` must outlive the result.
std::unique_ptr<P2pTransport> make_shm_p2p(Bootstrap& bootstrap, TrafficClass traffic,
                                           BufferAccess& buffers,
                                           const CommunicatorOptions& options);

}  // namespace tutti
