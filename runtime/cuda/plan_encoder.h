// Encodes plans and rounds as the PlanPages that the kernels read.
#pragma once

#include <tutti/runtime/common/loaded_plan.h>
#include <tutti/runtime/cuda/device/plan_page.h>
#include <tutti/runtime/transport/rounds.h>

#include <span>
#include <vector>

namespace tutti::cuda {

constexpr LoweringOptions device_lowering(AccessMode access, SyncMode sync) {
  return {access, sync, Initiator::sender, max_sources, max_targets};
}

/// A sequence of PlanPages, each truncated to `page_bytes`.
struct EncodedPages {
  std::vector<std::byte> bytes;
  int page_bytes = 0;
  std::vector<int> first_pages;  ///< Only for rounds: the index of each round's first page.
};

/// Throws a UsageError if some index of the plan does not fit a DeviceOperand.
void require_encodable(const LoadedPlan& plan);

/// Encodes the plans of the ranks that one launch serves, in the order that DevicePlan::pages
/// describes.
EncodedPages encode_plan(const LoadedPlan& plan, std::span<const int> ranks);

/// Returns the index of a rank's pool in RoundArgs::peers.
using PoolIndex = std::function<int(int rank)>;

/// Encodes each round as one level on pages of its own. The level's waits are the previous round's
/// receives, and its signals are this round's sends.
EncodedPages encode_rounds(const LoadedPlan& plan, std::span<const Round> rounds,
                           const PoolIndex& pool_of);

}  // namespace tutti::cuda
