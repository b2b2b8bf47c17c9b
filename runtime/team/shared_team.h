// Ranks that share memory: the threads of one process, or the processes of one host.
#pragma once

#include <tutti/runtime/bootstrap/bootstrap.h>
#include <tutti/runtime/bootstrap/shm_bootstrap.h>
#include <tutti/runtime/comm/plan_cache.h>

namespace tutti {

class SharedTeam final : public Team {
 public:
  SharedTeam(int threads, const CommunicatorOptions& options, bool has_core_each);
  SharedTeam(Group::Processes processes, std::shared_ptr<std::byte> board,
             const CommunicatorOptions& options, bool has_core_each);

  Group& group() { return group_; }

  /// Among threads, which all call it: gives what the rank `giver` offers.
  std::shared_ptr<Team> share(int rank, int giver, std::shared_ptr<Team> offer);

  std::shared_ptr<Allocator> allocator(int) const override { return allocator_; }
  PlanCache* pool() override { return group_.processes() ? nullptr : &pool_; }
  void begin(int rank, const CallRecord& call) override { group_.begin(rank, call); }
  void end(int rank) override { group_.end(rank); }
  [[noreturn]] void abandon(int rank, const std::exception_ptr& error) override {
    group_.abandon(rank, error);
  }
  void announce(const std::exception_ptr& error) override { group_.announce(error); }
  void barrier(int rank) override { group_.barrier(rank, group_.timeout()); }
  void allgather(int rank, std::span<const std::byte> own, std::span<std::byte> all,
                 Seconds timeout) override {
    group_.allgather(rank, own, all, timeout);
  }
  std::shared_ptr<Team> split(int rank, const std::vector<int>& members) override;
  std::unique_ptr<Executor> prepare(const Script& script) override;
  std::optional<int> look_around(int rank) override { return group_.look_around(rank); }
  void leave(int rank) override { group_.leave(rank); }

 private:
  std::shared_ptr<Allocator> allocator_;
  Group group_;
  PlanCache pool_;
  std::vector<std::shared_ptr<Team>> offers_;  // by rank
};

/// Makes this process that rank of a segment.
std::shared_ptr<Team> join_segment(const std::shared_ptr<ShmSegment>& segment, int rank,
                                   const CommunicatorOptions& options, bool has_core_each);

/// Sets up shared memory by way of the caller's allgather. Null if the ranks are on several hosts.
std::shared_ptr<Team> join_host(int rank, int ranks, const Communicator::Allgather& allgather,
                                const CommunicatorOptions& options);

/// Throws a UsageError unless the options suit ranks that have no transport.
void require_no_mpi(const CommunicatorOptions& options);

/// That this thread may run on.
int usable_cores();

}  // namespace tutti
