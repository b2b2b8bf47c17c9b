#include <tutti/runtime/comm/plan_cache.h>

#include <fmt/core.h>

namespace tutti {

std::shared_ptr<Plan::State> PlanCache::take(
    int rank, std::int64_t number, const PlanRequest& request,
    const std::function<std::shared_ptr<Plan::State>()>& load) {
  const std::scoped_lock lock(mutex_);
  Load& shared = loads_.try_emplace(number, Load{request}).first->second;
  if (shared.takers++ == 0) {
    try {
      shared.plan = load();
    } catch (...) {
      shared.error = std::current_exception();
    }
  }
  const Load taken = shared;
  if (shared.takers == local_ranks_) loads_.erase(number);
  if (taken.request != request) throw different_loads(rank);
  if (taken.error) std::rethrow_exception(taken.error);
  return taken.plan;
}

UsageError different_loads(int rank) {
  return UsageError(
      fmt::format("rank {} loads another schedule, or another placement, than its peers", rank),
      "all ranks must load the same schedules, and have the same slice_bytes, staging_bytes and "
      "zero_copy");
}

}  // namespace tutti
