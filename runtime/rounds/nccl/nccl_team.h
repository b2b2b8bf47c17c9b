// The nccl back end: a rank whose data travels by ncclSend and ncclRecv.
#pragma once

#include <tutti/runtime/bootstrap/bootstrap.h>

namespace tutti::nccl {

/// All ranks call it, outside any call. They go on meeting in `host`.
std::shared_ptr<Team> join(const std::shared_ptr<Team>& host, int rank,
                           const CommunicatorOptions& options);

}  // namespace tutti::nccl
