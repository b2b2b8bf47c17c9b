// Combines what the ranks pass to Communicator::plan_transfer. Each rank lists only its own
// tensors, so it serializes its arguments, and every rank merges those of all.
#pragma once

#include <tutti/runtime/transfer/allgather_distinct.h>
#include <tutti/runtime/transfer_schedule.h>

namespace tutti {

struct TransferRequest {
  std::vector<TensorDesc> sources{};
  std::vector<TensorDesc> targets{};
  std::vector<std::string> errors{};
};

TUTTI_PRIVATE_API ByteString serialize_request(std::span<const TensorDesc> sources,
                                               std::span<const TensorDesc> targets,
                                               std::span<const std::string> errors);

/// Returns the tensors of all ranks, each once. Listings of a tensor on disjoint meshes of equal
/// shape become replicas. The errors are those of the requests, with their
/// ranks, and one for each tensor that ranks describe differently or fail to list.
TUTTI_PRIVATE_API TransferRequest merge_requests(std::span<const SharedBytes> requests, int ranks);

}  // namespace tutti
