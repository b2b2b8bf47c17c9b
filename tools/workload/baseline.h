// What a benchmark times beside tutti. On a GPU, a baseline queues its work on `stream`.
#pragma once

#include <tutti/runtime/communicator.h>

namespace tutti {

using Baseline =
    std::function<void(CollectiveKind, const Input&, const Output&, const CallOptions&)>;

/// NCCL's own collectives, on the same ranks. All of them call this together.
Baseline nccl_baseline(Communicator& communicator, Stream stream = nullptr);

/// Computes nothing: it copies the rank's larger buffer, of at most so many bytes, within its GPU.
Baseline copy_baseline(Communicator& communicator, std::size_t max_bytes, Stream stream = nullptr);

}  // namespace tutti
