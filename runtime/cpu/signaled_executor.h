// Runs plans with SyncMode::signals on ranks that share host memory. At the entry barrier, the
// ranks exchange the addresses of their buffers. They run the direct plan if all those buffers are
// accessible to peers, and the staged plan otherwise. transport/shm_transport.h defines the signal
// protocol.
#pragma once

#include <tutti/runtime/cpu/op_runner.h>
#include <tutti/runtime/transport/shm_transport.h>

#include <memory>
#include <vector>

namespace tutti::cpu {

class SignaledExecutor {
 public:
  /// A plan, with the bytes of each chunk that one iteration processes.
  struct SlicedPlan {
    std::shared_ptr<const LoadedPlan> plan;
    std::int64_t slice_bytes = 0;
  };

  /// Either plan may be null, if no call can need it.
  SignaledExecutor(SlicedPlan direct, SlicedPlan staged, ShmTransport& transport);

  ShmTransport::Capacity capacity() const;

  void run(const CallArgs& call);

 private:
  void publish_entry(const CallArgs& call);

  /// Completes the entry barrier, and fills in `buffers_`. Returns whether every rank's buffers are
  /// accessible to its peers. Throws if a peer has made a different call.
  bool wait_for_entries(const CallArgs& call);

  void run_plan(const SlicedPlan& sliced, const CallArgs& call);
  void publish_progress(std::uint64_t value, const std::vector<int>& waiters);
  void wait_for_progress(const LoadedPlan& plan, const BlockedWait& wait, std::uint64_t value);

  SlicedPlan direct_;
  SlicedPlan staged_;
  ShmTransport& transport_;
  ShmBootstrap& bootstrap_;
  int rank_;
  std::vector<Buffers> buffers_;  // Indexed by rank, for the current call.
  InstructionSet instruction_set_ = best_instruction_set();
};

}  // namespace tutti::cpu
