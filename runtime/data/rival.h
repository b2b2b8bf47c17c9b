// What a benchmark times beside tutti. On a GPU, a rival queues its work on the default stream.
#pragma once

#include <tutti/runtime/communicator.h>

namespace tutti {

using Rival = std::function<void(Pattern, const Input&, const Output&, const CallOptions&)>;

/// NCCL's own collectives, on the same ranks. All of them call this together.
Rival nccl_rival(Communicator& communicator);

/// Computes nothing: it copies the rank's larger buffer, of at most so many bytes, within its GPU.
Rival copy_rival(Communicator& communicator, std::size_t most_bytes);

}  // namespace tutti
