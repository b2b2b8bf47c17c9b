// Lets the ranks of one process share each load, so that only the first of them compiles it.
#pragma once

#include <tutti/runtime/comm/loaded_schedule.h>

#include <map>
#include <mutex>

namespace tutti {

class PlanCache {
 public:
  explicit PlanCache(int local_ranks) : local_ranks_(local_ranks) {}

  /// Returns what `load` returned, or throws what it threw, for the first rank that came with this
  /// number. Throws a UsageError if that rank had another request.
  std::shared_ptr<Plan::State> take(int rank, std::int64_t number, const PlanRequest& request,
                                    const std::function<std::shared_ptr<Plan::State>()>& load);

 private:
  struct Load {
    PlanRequest request;
    std::shared_ptr<Plan::State> plan{};
    std::exception_ptr error{};
    int takers = 0;
  };

  int local_ranks_;
  std::mutex mutex_;
  std::map<std::int64_t, Load> loads_;  // By number, until every rank has taken it.
};

UsageError different_loads(int rank);

}  // namespace tutti
