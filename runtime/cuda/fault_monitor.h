// The host's side of the ErrorFlags: it aborts the kernels of one process, and words what they have
// recorded. Ranks that are threads share one, and any thread may call it.
#pragma once

#include <tutti/runtime/common/loaded_plan.h>
#include <tutti/runtime/cuda/call_queue.h>
#include <tutti/runtime/cuda/device/kernel_args.h>

#include <map>
#include <mutex>
#include <optional>

namespace tutti::cuda {

class FaultMonitor {
 public:
  FaultMonitor(int ranks, Seconds timeout);

  ErrorFlags flags() const { return flags_; }

  bool is_aborted() const { return std::atomic_ref(*flags_.abort).load() != 0; }

  /// Makes every wait in a kernel give up. `cause` replaces "timed out" in the error.
  void abort(std::optional<std::string> cause = {});

  /// Lets `diagnose` find the plan by its id, for as long as the plan lives.
  void add_plan(int id, const std::shared_ptr<const LoadedPlan>& plan);

  void add_queue(std::shared_ptr<CallQueue> queue);
  bool are_queues_idle();

  /// Throws the error that the kernels have recorded. `lost` is a rank that is known to be gone.
  [[noreturn]] void diagnose(std::optional<int> lost);

 private:
  struct RecordedWait {
    std::shared_ptr<const LoadedPlan> plan;
    BlockedWait wait;

    int peer() const { return plan->awaited_peer(wait); }
  };

  /// By rank, from that word of each rank's errors.
  std::map<int, RecordedWait> recorded(Word RankErrors::* word) const;

  int ranks_;
  Seconds timeout_;
  Owned memory_;
  ErrorFlags flags_;
  std::mutex mutex_;  // For what follows.
  std::map<int, std::weak_ptr<const LoadedPlan>> plans_;
  std::vector<std::shared_ptr<CallQueue>> queues_;
  std::optional<std::string> cause_;
};

}  // namespace tutti::cuda
