#include <tutti/dsl/support/index.h>
#include <tutti/runtime/cpu/executor.h>
#include <tutti/runtime/team/shared_team.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace tutti {

SharedTeam::SharedTeam(int threads, const CommunicatorOptions& options, bool has_core_each)
    : Team(threads, options),
      allocator_(make_host_allocator()),
      group_(threads, {options.timeout, has_core_each}),
      offers_(threads) {}

SharedTeam::SharedTeam(Group::Processes processes, std::shared_ptr<std::byte> board,
                       const CommunicatorOptions& options, bool has_core_each)
    : Team(length(processes.segment_ranks), options),
      allocator_(make_host_allocator(processes.segment)),
      group_(std::move(processes), std::move(board), {options.timeout, has_core_each}) {}

std::shared_ptr<Team> SharedTeam::share(int rank, int giver, std::shared_ptr<Team> offer) {
  offers_[rank] = std::move(offer);
  barrier(rank);
  std::shared_ptr<Team> team = offers_[giver];
  barrier(rank);
  offers_[rank].reset();
  return team;
}

// The new team stays in the segment, so its ranks can read what the old one allocated.
std::shared_ptr<Team> SharedTeam::split(int rank, const std::vector<int>& members) {
  const std::optional<Group::Processes>& parent = group_.processes();
  if (!parent)
    return share(rank, members[0],
                 rank == members[0] ? std::make_shared<SharedTeam>(length(members), options(),
                                                                   group_.settings().has_core_each)
                                    : nullptr);

  ShmSegment& segment = *parent->segment;
  std::int64_t offset =
      rank == members[0] ? segment.offer(ControlBlock::bytes_for(length(members)), length(members))
                         : 0;
  offset = collect(rank, offset, options().timeout)[members[0]];
  Group::Processes child{
      parent->segment, {}, static_cast<int>(std::ranges::find(members, rank) - members.begin())};
  for (const int member : members) child.segment_ranks.push_back(parent->segment_ranks[member]);
  return std::make_shared<SharedTeam>(std::move(child), segment.accept(offset), options(),
                                      group_.settings().has_core_each);
}

std::unique_ptr<Executor> SharedTeam::prepare(const Script& script) {
  return cpu::make_executor(script, group_);
}

std::shared_ptr<Team> join_segment(const std::shared_ptr<ShmSegment>& segment, int rank,
                                   const CommunicatorOptions& options, bool has_core_each) {
  segment->claim(rank);
  std::vector<int> ranks(segment->handle().ranks);
  std::iota(ranks.begin(), ranks.end(), 0);
  return std::make_shared<SharedTeam>(Group::Processes{segment, std::move(ranks), rank},
                                      segment->board(), options, has_core_each);
}

void require_no_mpi(const CommunicatorOptions& options) {
  if (options.backend == Backend::mpi)
    throw UsageError("the mpi back end needs an MPI communicator", "use Communicator::from_mpi");
}

}  // namespace tutti
