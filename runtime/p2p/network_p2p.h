// The P2pTransports that carry host buffers over the caller's Transport, such as MPI.
//
// Such a transport may be unable to cancel a message. So the caller's buffers are copied through
// bounce buffers, and only the staging pool is sent or received in place.
#pragma once

#include <tutti/runtime/bootstrap/message_bootstrap.h>
#include <tutti/runtime/p2p/transfer.h>

namespace tutti {

/// Returns null if the bootstrap's Transport cannot carry the traffic class, which is so for
/// point-to-point traffic over a plain Transport. `bootstrap` must outlive the result.
std::unique_ptr<P2pTransport> make_network_p2p(MessageBootstrap& bootstrap, TrafficClass traffic);

}  // namespace tutti
