// Runs plans with SyncMode::signals on ranks that share host memory. At the entry barrier the ranks
// tell each other where their buffers are. They run the direct plan if peers can access all of
// those, and otherwise the staged one. shm_transport.h has the protocol.
#pragma once

#include <tutti/runtime/cpu/op_runner.h>
#include <tutti/runtime/transport/shm_transport.h>

#include <memory>
#include <vector>

namespace tutti::cpu {

class SignalledExecutor {
 public:
  struct SlicedPlan {
    std::shared_ptr<const LoadedPlan> plan;
    std::int64_t slice_bytes = 0;
  };

  /// Either plan may be null, if no call can need it.
  SignalledExecutor(SlicedPlan direct, SlicedPlan staged, ShmTransport& transport);

  ShmTransport::Capacity capacity() const;

  void run(const CallArgs& call);

 private:
  void publish_entry(const CallArgs& call);

  /// Returns whether every rank's buffers can be accessed.
  bool wait_for_entries(const CallArgs& call);

  void run_plan(const SlicedPlan& sliced, const CallArgs& call);
  void publish_progress(std::uint64_t value, const std::vector<int>& waiters);
  void wait_for_progress(const LoadedPlan& plan, const BlockedWait& wait, std::uint64_t value);

  SlicedPlan direct_;
  SlicedPlan staged_;
  ShmTransport& transport_;
  ShmBootstrap& bootstrap_;
  int rank_;
  std::vector<Buffers> buffers_;  // By rank, for the call under way.
  InstructionSet instruction_set_ = best_instruction_set();
};

}  // namespace tutti::cpu
