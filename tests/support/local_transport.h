#pragma once

#include <tutti/runtime/communicator.h>

#include <functional>

namespace tutti::test {

/// Ranks are threads, which reach each other only through a Transport. It is as strict as any may
/// be: a send is done only when its receive is, and the two must have one size.
void run_on_transports(int ranks, const std::function<void(std::unique_ptr<Transport>)>& body);

/// The same, with the mpi back end on each.
void run_on_messages(int ranks, CommunicatorOptions options,
                     const std::function<void(Communicator&)>& body);

}  // namespace tutti::test
