// An in-process Transport, for testing the message-based backends without MPI. Ranks are threads
// that communicate only through their Transports.
#pragma once

#include <tutti/runtime/communicator.h>

#include <functional>

namespace tutti::test {

/// Runs `body` on `ranks` threads, each with its own Transport. The transport has the strictest
/// semantics that the interface allows: a send completes only once it is matched with a receive,
/// and both must have the same size.
void run_on_transports(int ranks, const std::function<void(std::unique_ptr<Transport>)>& body);

/// Runs `body` on `ranks` threads, each with a Communicator that uses the mpi backend over the
/// in-process transport.
void run_on_mpi_backend(int ranks, CommunicatorOptions options,
                        const std::function<void(Communicator&)>& body);

}  // namespace tutti::test
