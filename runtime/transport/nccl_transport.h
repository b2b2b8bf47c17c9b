// A Transport over NCCL, for bootstrapping ranks that have no other way to reach each other.
#pragma once

#include <tutti/runtime/driver/nccl_comm.h>
#include <tutti/runtime/transport.h>

namespace tutti::nccl {

/// Returns a Transport that copies host messages through a GPU buffer and sends them with NCCL, in
/// pieces of 64 KiB. It is only for the bootstrap's messages: each group has at most one send
/// and one receive.
std::unique_ptr<Transport> make_transport(std::shared_ptr<Comm> comm);

}  // namespace tutti::nccl
