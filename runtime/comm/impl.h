// The state behind a Communicator: one rank's bootstrap and back end, and what it has called and
// loaded.
#pragma once

#include <tutti/runtime/bootstrap/bootstrap.h>
#include <tutti/runtime/comm/algorithm_selector.h>
#include <tutti/runtime/comm/plan_cache.h>

#include <algorithm>
#include <utility>

namespace tutti {

class Communicator::Impl {
 public:
  /// With `bootstraps_over_nccl`, the bootstrap's own messages pass through the GPUs. Checking a
  /// call that way would make it wait, so collectives then rely on the signatures in their
  /// messages.
  Impl(std::shared_ptr<Bootstrap> own_bootstrap, std::unique_ptr<BackendContext> own_context,
       CommunicatorOptions own_options, bool bootstraps_over_nccl = false);
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl();

  /// If `work` throws, the communicator fails on every rank. That holds even for a bad argument:
  /// the peers are already in the call, and would otherwise pair it with this rank's next.
  template <class Work>
  auto guard(Work work) {
    try {
      return work();
    } catch (...) {
      fail(std::current_exception());
    }
  }

  /// One call, within `guard`.
  template <class Work>
  void perform(CallRecord call, Work work) {
    begin(call);
    work();
    bootstrap->end();
  }

  /// These two are within `guard`.
  void run(Plan::State& plan, const Input& input, const Output& output,
           const RunOptions& run_options);
  Communicator split(int color, int key);

  /// One call, in which every rank does `work`. If that throws on any, or they do not all return
  /// the same fingerprint, all throw, and the communicator stays usable.
  void load_on_all_ranks(const std::function<std::uint64_t()>& work);

  /// Returns null if the file is for another rank count and the request allows skipping it.
  std::shared_ptr<Plan::State> load(const PlanRequest& request);

  template <class Test>
  const Plan* find_reshard(Test test) {
    const auto found = std::ranges::find_if(reshards, test, &std::pair<Reshard, Plan>::first);
    if (found == reshards.end()) return nullptr;
    std::rotate(reshards.begin(), found, found + 1);
    return &reshards.front().second;
  }

  const std::shared_ptr<Bootstrap> bootstrap;
  const std::unique_ptr<BackendContext> context;
  const CommunicatorOptions options;
  const int rank;
  const int ranks;
  AlgorithmSelector selector;
  std::vector<std::pair<Reshard, Plan>> reshards;  ///< The last used first.

 private:
  void begin(CallRecord& call) {
    call.follow(calls_, history_);
    calls_ = call.number;
    history_ = call.history;
    context->check_queued_calls();
    if (!bootstraps_over_nccl_) return bootstrap->begin(call);
    begin_over_nccl(call);
  }

  void begin_over_nccl(const CallRecord& call);
  [[noreturn]] void fail(const std::exception_ptr& error);

  bool bootstraps_over_nccl_;
  std::shared_ptr<PlanCache> plan_cache_;  // Null until the first load.
  std::uint64_t calls_ = 0;
  std::uint64_t history_ = 0;
  std::int64_t loads_ = 0;
};

}  // namespace tutti
