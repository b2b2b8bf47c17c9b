// Divides each chunk of a call into one stripe per worker, and each stripe into the slices that the
// worker processes in successive iterations. The result depends only on values that all ranks agree
// on.
#pragma once

#include <tutti/runtime/common/loaded_plan.h>
#include <tutti/runtime/cuda/device/kernel_args.h>

#include <optional>

namespace tutti::cuda {

class Slicer {
 public:
  Slicer(int max_workers, std::int64_t staging_bytes, std::int64_t fifo_bytes,
         std::optional<std::int64_t> slice_bytes);

  const PoolLayout& layout() const { return layout_; }

  /// Returns whether the plan's slots fit in one set of LL slots.
  bool fits_low_latency(const LoadedPlan& plan) const;

  /// Throws a UsageError unless the plan's slots fit in the staging pool with a single worker.
  void require_fit(const LoadedPlan& plan) const;

  /// Returns how many workers the call can keep busy and the staging pool has room for. Returns 0
  /// if the call moves no data.
  int count_workers(const LoadedPlan& plan, const CallArgs& call) const;

  /// Returns `device` with its call-dependent fields filled in. `workers` may be less than the
  /// result of `count_workers`.
  DevicePlan slice(const LoadedPlan& plan, DevicePlan device, const CallArgs& call,
                   int workers) const;

 private:
  int max_workers_;
  std::int64_t staging_bytes_;
  std::optional<std::int64_t> slice_bytes_;
  PoolLayout layout_;
};

}  // namespace tutti::cuda
