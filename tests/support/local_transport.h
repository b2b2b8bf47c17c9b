// In-process Transports, for testing the message-based backends without MPI. Ranks are threads
// that communicate only through their Transports, and through the shared memory of their "hosts".
#pragma once

#include <tutti/runtime/communicator.h>
#include <tutti/runtime/transport.h>

#include <functional>

namespace tutti::test {

enum class TransportKind : std::uint8_t {
  plain,   ///< A Transport. Both ends of a message must have the same size.
  tagged,  ///< A TaggedTransport.
};

/// Runs `body` on `ranks` threads, each with its own thread-safe Transport. The transport has the
/// strictest semantics that the interface allows: a send completes only once it is matched with a
/// receive.
void run_on_transports(int ranks, const std::function<void(std::unique_ptr<Transport>)>& body,
                       TransportKind kind = TransportKind::plain);

/// Runs `body` on `ranks` threads, each with a Communicator that uses the mpi backend over a plain
/// in-process transport.
void run_on_mpi_backend(int ranks, CommunicatorOptions options,
                        const std::function<void(Communicator&)>& body);

/// Runs `body` on `ranks` threads that count as being on two hosts. Every third rank, starting with
/// rank 1, is on the second host.
template <TransportKind Kind>
void run_on_two_hosts(int ranks, const std::function<void(Communicator&)>& body,
                      const CommunicatorOptions& options) {
  run_on_transports(
      ranks,
      [&](auto transport) {
        CommunicatorOptions own = options;
        own.host_id = transport->rank() % 3 == 1 ? 1 : 0;
        Communicator communicator = Communicator::from_transport(std::move(transport), own);
        body(communicator);
      },
      Kind);
}

/// Returns the bytes that this thread has posted for sending to `peer`, on any in-process
/// transport.
std::int64_t bytes_sent_to(int peer);

}  // namespace tutti::test
