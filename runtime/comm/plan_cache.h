// Lets ranks that are threads of one process share each load, so that only the first to arrive
// compiles and lowers the schedule.
#pragma once

#include <tutti/runtime/comm/loaded_schedule.h>

#include <map>
#include <mutex>

namespace tutti {

class PlanCache {
 public:
  explicit PlanCache(int local_ranks) : local_ranks_(local_ranks) {}

  /// Runs `load` if this is the first rank to arrive with this `number`, which is the load's
  /// sequence number on the communicator. Every rank gets the result or the exception of that one
  /// run. Throws a UsageError if the first rank had a different request.
  std::shared_ptr<Plan::State> get_or_load(
      int rank, std::int64_t number, const PlanRequest& request,
      const std::function<std::shared_ptr<Plan::State>()>& load);

 private:
  struct SharedLoad {
    PlanRequest request;
    std::shared_ptr<Plan::State> plan{};
    std::exception_ptr error{};
    int arrivals = 0;
  };

  int local_ranks_;
  std::mutex mutex_;
  // Keyed by load number. Erased once every rank has arrived.
  std::map<std::int64_t, SharedLoad> loads_;
};

/// Returns the error for a rank that loads something different from its peers.
UsageError load_mismatch_error(int rank);

}  // namespace tutti
