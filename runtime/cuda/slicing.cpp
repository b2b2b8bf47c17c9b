#include <tutti/runtime/common/staging.h>
#include <tutti/runtime/cuda/slicing.h>

#include <algorithm>

namespace tutti::cuda {
namespace {

constexpr std::int64_t gpu_cache_line = 128;
constexpr std::int64_t default_slice_bytes = 256 << 10;
constexpr std::int64_t max_op_bytes = 1 << 30;  // The kernels' offsets have 32 bits.
/// The smallest slot holds one vector of data. It needs a second vector as alignment padding in the
/// Simple kernel, or for the flags in the LL kernel.
constexpr std::int64_t min_slot_bytes = 2 * vector_bytes;

bool uses_flags(const LoadedPlan& plan) { return plan.summary().sync == SyncMode::flags; }

/// Returns the smallest stripe that gives a thread block enough work to be worth launching. A block
/// processes its stripe of every chunk, so the minimum is lower if operations or levels cover many
/// chunks.
std::int64_t min_stripe_bytes(const LoadedPlan& plan) {
  const std::int64_t base_bytes = uses_flags(plan) ? 256 : 2048;
  return round_up(std::max<std::int64_t>(std::min(base_bytes / plan.summary().max_op_chunks,
                                                  8 * base_bytes / plan.summary().max_level_chunks),
                                         1),
                  gpu_cache_line);
}

}  // namespace

Slicer::Slicer(int max_workers, std::int64_t staging_bytes, std::int64_t fifo_bytes,
               std::optional<std::int64_t> slice_bytes)
    : max_workers_(max_workers),
      staging_bytes_(staging_bytes / gpu_cache_line * gpu_cache_line),
      slice_bytes_(slice_bytes) {
  layout_.ll_offset = max_workers * std::int64_t{sizeof(Mailbox)};
  layout_.ll_set_bytes =
      round_up(std::max<std::int64_t>(staging_bytes_ / 1024, 2048), gpu_cache_line);
  layout_.staging_offset = layout_.ll_offset + 2 * max_workers * layout_.ll_set_bytes;
  layout_.fifo_offset = layout_.staging_offset + staging_bytes_;
  layout_.bytes = layout_.fifo_offset + fifo_bytes;
}

bool Slicer::fits_low_latency(const LoadedPlan& plan) const {
  return plan.summary().max_slot_chunks * min_slot_bytes <= layout_.ll_set_bytes;
}

void Slicer::require_fit(const LoadedPlan& plan) const {
  require_staging(2 * plan.summary().max_slot_chunks * min_slot_bytes, staging_bytes_);
}

int Slicer::count_workers(const LoadedPlan& plan, const CallArgs& call) const {
  if (call.part_count == 0) return 0;
  const std::int64_t chunk_bytes =
      plan.geometry(call).chunk_elements * plan.planning_size(call.type);
  std::int64_t workers = ceil_div(chunk_bytes, min_stripe_bytes(plan));
  if (!uses_flags(plan) && plan.summary().max_slot_chunks > 0)
    workers =
        std::min(workers, staging_bytes_ / (2 * plan.summary().max_slot_chunks * min_slot_bytes));
  return static_cast<int>(std::clamp<std::int64_t>(workers, 1, max_workers_));
}

DevicePlan Slicer::slice(const LoadedPlan& plan, DevicePlan device, const CallArgs& call,
                         int workers) const {
  const int element_bytes = plan.planning_size(call.type);
  const int slots = plan.summary().max_slot_chunks;
  device.geometry = plan.geometry(call);
  const std::int64_t stripe_bytes = round_up(
      std::max<std::int64_t>(ceil_div(device.geometry.chunk_elements * element_bytes, workers), 1),
      gpu_cache_line);

  // Slicing pipelines the levels of a plan, so a plan with one level gains nothing from it.
  const std::int64_t op_bytes = plan.summary().levels > 1 ? default_slice_bytes : max_op_bytes;
  const std::int64_t preferred = std::min(
      {stripe_bytes, slice_bytes_.value_or(ceil_div(op_bytes, plan.summary().max_op_chunks)),
       ceil_div(max_op_bytes, plan.summary().max_op_chunks)});
  std::int64_t slice_bytes = 0;
  if (uses_flags(plan)) {
    slice_bytes = fit_slice(preferred, layout_.ll_set_bytes / 2, slots);
    device.slot_bytes = 2 * slice_bytes;
  } else {
    const std::int64_t max_slot_bytes = staging_bytes_ / (2 * workers) / std::max(slots, 1);
    const std::int64_t alignment =
        max_slot_bytes >= 2 * gpu_cache_line ? gpu_cache_line : vector_bytes;
    slice_bytes = round_up(preferred, vector_bytes);
    if (slots > 0)
      slice_bytes = std::min(slice_bytes, max_slot_bytes / alignment * alignment - alignment);
    device.slot_bytes = round_up(slice_bytes + vector_bytes, alignment);
    device.set_bytes = slots * device.slot_bytes;
  }
  device.stripe_elements = stripe_bytes / element_bytes;
  device.slice_elements = slice_bytes / element_bytes;
  return device;
}

}  // namespace tutti::cuda
