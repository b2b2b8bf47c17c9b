// Runs a plan on a GPU as rounds of NCCL messages (see transport/rounds.h). For each round, the
// executor queues the round kernel, then the sync kernel if the round involves a peer whose pool is
// mapped, and then one group of ncclSend and ncclRecv calls for the other peers.
#pragma once

#include <tutti/runtime/common/executor.h>
#include <tutti/runtime/cuda/nccl_connection.h>

namespace tutti::cuda {

class NcclExecutor final : public Executor {
 public:
  /// Collective.
  NcclExecutor(NcclConnection& connection, const std::shared_ptr<const LoadedPlan>& plan);

  void run(const CallArgs& call) override;

 private:
  void queue_iteration(RoundArgs& args) const;
  void queue_sync(const RoundArgs& round, RoundSignal signal, std::span<const int> signals,
                  std::span<const int> waits) const;
  void queue_messages(const RoundArgs& args, const Round& round) const;

  NcclConnection& connection_;
  LocalRank& local_;
  std::vector<Round> rounds_;
  std::vector<int> mapped_receivers_;  // The `signals` of all rounds.
  std::vector<int> mapped_senders_;    // The `waits` of all rounds.
  std::vector<int> first_pages_;       // The index of each round's first page.
  std::shared_ptr<PlanTables> tables_;
  std::int64_t slice_bytes_;
};

}  // namespace tutti::cuda
