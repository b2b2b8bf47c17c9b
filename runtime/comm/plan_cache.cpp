#include <tutti/runtime/comm/plan_cache.h>

#include <fmt/core.h>

namespace tutti {

std::shared_ptr<Plan::State> PlanCache::get_or_load(
    int rank, std::int64_t number, const PlanRequest& request,
    const std::function<std::shared_ptr<Plan::State>()>& load) {
  const std::scoped_lock lock(mutex_);
  SharedLoad& shared = loads_.try_emplace(number, SharedLoad{request}).first->second;
  if (shared.arrivals++ == 0) {
    try {
      shared.plan = load();
    } catch (...) {
      shared.error = std::current_exception();
    }
  }
  const SharedLoad result = shared;
  if (shared.arrivals == local_ranks_) loads_.erase(number);
  if (result.request != request) throw load_mismatch_error(rank);
  if (result.error) std::rethrow_exception(result.error);
  return result.plan;
}

UsageError load_mismatch_error(int rank) {
  return UsageError(
      fmt::format("rank {} loads a different schedule or in-place mode than its peers", rank),
      "all ranks must load the same schedules, and have the same slice_bytes, staging_bytes and "
      "zero_copy, and the same accumulate_in_f32");
}

}  // namespace tutti
