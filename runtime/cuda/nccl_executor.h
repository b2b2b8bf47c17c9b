// Runs a plan's rounds on a GPU. For each round it queues the round kernel, and then one group of
// ncclSend and ncclRecv.
#pragma once

#include <tutti/runtime/common/executor.h>
#include <tutti/runtime/cuda/nccl_connection.h>

namespace tutti::cuda {

class NcclExecutor final : public Executor {
 public:
  /// All ranks call this together.
  NcclExecutor(NcclConnection& connection, const std::shared_ptr<const LoadedPlan>& plan);

  void run(const CallArgs& call) override;

 private:
  void queue_iteration(RoundArgs& args) const;
  void queue_messages(const RoundArgs& args, const Round& round) const;

  NcclConnection& connection_;
  LocalRank& local_;
  std::vector<Round> rounds_;
  std::vector<int> first_pages_;  // By round.
  std::shared_ptr<PlanTables> tables_;
  std::int64_t slice_bytes_;
};

}  // namespace tutti::cuda
