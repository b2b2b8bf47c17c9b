#pragma once

#include <tutti/runtime/driver/nccl_comm.h>
#include <tutti/runtime/transport.h>

namespace tutti::nccl {

/// The host's messages by way of the GPUs, for ranks that have no other way to meet. It is for
/// set-up: a group's messages go a piece at a time.
std::unique_ptr<Transport> make_transport(std::shared_ptr<Comm> comm);

}  // namespace tutti::nccl
