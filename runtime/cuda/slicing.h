// Divides a call among the workers of a kernel, and each worker's share into iterations. The result
// depends only on what all ranks agree on.
#pragma once

#include <tutti/runtime/common/loaded_plan.h>
#include <tutti/runtime/cuda/device/kernel_args.h>

#include <optional>

namespace tutti::cuda {

class Slicer {
 public:
  Slicer(int max_workers, std::int64_t staging_bytes, std::optional<std::int64_t> slice_bytes);

  const PoolLayout& layout() const { return layout_; }

  /// Whether the plan's slots fit in a set of LL slots.
  bool fits_low_latency(const LoadedPlan& plan) const;

  /// Throws a UsageError unless the plan's slots fit in the staging with one worker.
  void require_fit(const LoadedPlan& plan) const;

  /// How many workers the call can keep busy, and the staging can serve. 0 if it moves nothing.
  int count_workers(const LoadedPlan& plan, const CallArgs& call) const;

  /// Fills in the rest of `device` for that many workers, which may be fewer than `count_workers`.
  DevicePlan slice(const LoadedPlan& plan, DevicePlan device, const CallArgs& call,
                   int workers) const;

 private:
  int max_workers_;
  std::int64_t staging_bytes_;
  std::optional<std::int64_t> slice_bytes_;
  PoolLayout layout_;
};

}  // namespace tutti::cuda
