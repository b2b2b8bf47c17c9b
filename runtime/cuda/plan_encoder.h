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

/// Pages that are cut off after the same number of bytes.
struct EncodedPages {
  std::vector<std::byte> bytes;
  int page_bytes = 0;
  std::vector<int> first_pages;  ///< For rounds: where each starts.
};

/// Throws a UsageError if some index of the plan does not fit a DeviceOperand.
void require_encodable(const LoadedPlan& plan);

/// The pages of the ranks of one launch, in the order that DevicePlan describes.
EncodedPages encode_plan(const LoadedPlan& plan, std::span<const int> ranks);

/// Each round has pages of its own, with one level. Its waits are the previous round's receives,
/// and its signals are its own sends.
EncodedPages encode_rounds(const LoadedPlan& plan, std::span<const Round> rounds);

}  // namespace tutti::cuda
