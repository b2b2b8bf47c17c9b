// Runs a plan with SyncMode::flags on ranks that share host memory. This protocol is for small
// calls: it needs no barrier, and the smallest messages arrive in the same cache line as their
// flag. transport/shm_transport.h defines the protocol.
#pragma once

#include <tutti/runtime/cpu/op_runner.h>
#include <tutti/runtime/transport/shm_transport.h>

#include <memory>

namespace tutti::cpu {

class FlaggedExecutor {
 public:
  /// The executor accepts calls whose chunks have at most `max_chunk_bytes`, which must be a
  /// multiple of the cache line size.
  FlaggedExecutor(std::shared_ptr<const LoadedPlan> plan, ShmTransport& transport,
                  std::int64_t max_chunk_bytes);

  ShmTransport::Capacity capacity() const;

  /// Returns whether the call is small enough for this executor. All ranks get the same answer.
  bool accepts(const CallArgs& call) const {
    return plan_->geometry(call).chunk_elements * plan_->planning_size(call.type) <=
           max_chunk_bytes_;
  }

  void run(const CallArgs& call);

 private:
  void run_iteration(const OpRunner& runner, const CallArgs& call, const Iteration& iteration);
  void wait_for_credit(int peer, std::uint64_t iteration);
  void wait_for_flag(const SlotDesc& awaited, std::uint64_t iteration, const CallArgs& call);
  void check_receivers(std::uint64_t iteration);

  std::shared_ptr<const LoadedPlan> plan_;
  ShmTransport& transport_;
  ShmBootstrap& bootstrap_;
  int rank_;
  const RankPlan& rank_plan_;
  std::int64_t max_chunk_bytes_;
  InstructionSet instruction_set_ = best_instruction_set();
};

}  // namespace tutti::cpu
