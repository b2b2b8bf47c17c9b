// The state behind a Communicator: one rank's bootstrap, backend and loaded schedules, and the hash
// of its calls so far. bootstrap/bootstrap.h describes how a call begins, ends and fails.
#pragma once

#include <tutti/runtime/bootstrap/bootstrap.h>
#include <tutti/runtime/comm/algorithm_selector.h>
#include <tutti/runtime/comm/plan_cache.h>

#include <algorithm>
#include <utility>

namespace tutti {

class Communicator::Impl {
 public:
  /// `bootstraps_over_nccl` means that the bootstrap's own messages go through the GPUs.
  /// Bootstrap::begin_call would then block the host until the GPU is done. To stay asynchronous,
  /// calls that run a plan skip it. They detect a mismatch by the CallArgs::signature in the header
  /// of each message instead.
  Impl(std::shared_ptr<Bootstrap> own_bootstrap, std::unique_ptr<BackendContext> own_context,
       CommunicatorOptions own_options, bool bootstraps_over_nccl = false);
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl();

  /// Runs `work`, and returns its result. If `work` throws, marks the communicator as failed and
  /// throws the communicator's first error. Even a bad argument fails the communicator: the peers
  /// may already be in the call, and would otherwise pair it with this rank's next call.
  template <class Work>
  auto abort_on_error(Work work) {
    try {
      return work();
    } catch (...) {
      abort_and_throw(std::current_exception());
    }
  }

  /// Runs `work` as one collective API call, between Bootstrap::begin_call and Bootstrap::end_call.
  /// Must be called within `abort_on_error`.
  template <class Work>
  void run_api_call(CallRecord call, Work work) {
    begin_call(call);
    work();
    bootstrap->end_call();
  }

  /// `run` and `split` must be called within `abort_on_error`.
  void run(Plan::State& plan, const Input& input, const Output& output,
           const RunOptions& run_options);
  Communicator split(int color, int key);

  /// Runs `work` on every rank as one collective call. `work` returns a fingerprint of what it has
  /// loaded, which is a number that must be equal on all ranks. If `work` throws on any rank, or
  /// the fingerprints differ, all ranks throw, but the communicator stays usable.
  void load_on_all_ranks(const std::function<std::uint64_t()>& work);

  /// Collective. Loads a schedule, and creates this rank's executor for it. Returns null if the
  /// file is for another rank count and the request allows skipping it.
  std::shared_ptr<Plan::State> load(const PlanRequest& request);

  /// Returns the first cached plan whose Reshard satisfies `test`, and moves it to the front of the
  /// cache. Returns null if there is none.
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
  std::vector<std::pair<Reshard, Plan>> reshards;  ///< An LRU cache, most recent first.

 private:
  void begin_call(CallRecord& call) {
    call.chain_after(calls_, history_hash_);
    calls_ = call.number;
    history_hash_ = call.history_hash;
    context->check_queued_calls();
    if (!bootstraps_over_nccl_) return bootstrap->begin_call(call);
    begin_call_over_nccl(call);
  }

  void begin_call_over_nccl(const CallRecord& call);
  [[noreturn]] void abort_and_throw(const std::exception_ptr& error);

  bool bootstraps_over_nccl_;
  std::shared_ptr<PlanCache> plan_cache_;  // Null until the first load.
  std::uint64_t calls_ = 0;
  std::uint64_t history_hash_ = 0;
  std::int64_t loads_ = 0;
};

}  // namespace tutti
