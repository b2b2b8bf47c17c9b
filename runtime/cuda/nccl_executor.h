// Runs a plan on a GPU as rounds of NCCL messages (see transport/rounds.h). For each round, the
// executor queues the round kernel, and then one group of ncclSend and ncclRecv calls.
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
  void queue_messages(const RoundArgs& args, const Round& round) const;

  NcclConnection& connection_;
  LocalRank& local_;
  std::vector<Round> rounds_;
  std::vector<int> first_pages_;  // The index of each round's first page.
  std::shared_ptr<PlanTables> tables_;
  std::int64_t slice_bytes_;
};

}  // namespace tutti::cuda
