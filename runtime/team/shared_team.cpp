#include <tutti/dsl/support/index.h>
#include <tutti/runtime/team/shared_team.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace tutti {

SharedTeam::SharedTeam(int threads, std::shared_ptr<Engine> engine,
                       const CommunicatorOptions& options, bool has_core_each)
    : Team(threads, std::move(engine), options),
      group_(threads, {options.timeout, has_core_each}),
      offers_(threads) {}

SharedTeam::SharedTeam(Group::Processes processes, std::shared_ptr<std::byte> board,
                       const CommunicatorOptions& options, bool has_core_each)
    : Team(length(processes.segment_ranks), make_cpu_engine(processes.segment), options),
      group_(std::move(processes), std::move(board), {options.timeout, has_core_each}) {}

std::shared_ptr<Team> SharedTeam::split_threads(int rank, const std::vector<int>& members) {
  if (rank == members[0])
    offers_[rank] = std::make_shared<SharedTeam>(length(members), engine(), options(),
                                                 group_.settings().has_core_each);
  barrier(rank);
  std::shared_ptr<Team> team = offers_[members[0]];
  barrier(rank);
  offers_[rank].reset();
  return team;
}

// The new team stays in the segment, so its ranks can read what the old one allocated.
std::shared_ptr<Team> SharedTeam::split(int rank, const std::vector<int>& members) {
  const std::optional<Group::Processes>& parent = group_.processes();
  if (!parent) return split_threads(rank, members);

  Segment& segment = *parent->segment;
  std::int64_t offset =
      rank == members[0] ? segment.offer(Board::bytes_for(length(members)), length(members)) : 0;
  offset = collect(rank, offset, options().timeout)[members[0]];
  Group::Processes child{
      parent->segment, {}, static_cast<int>(std::ranges::find(members, rank) - members.begin())};
  for (const int member : members) child.segment_ranks.push_back(parent->segment_ranks[member]);
  return std::make_shared<SharedTeam>(std::move(child), segment.accept(offset), options(),
                                      group_.settings().has_core_each);
}

std::shared_ptr<Team> join_segment(const std::shared_ptr<Segment>& segment, int rank,
                                   const CommunicatorOptions& options, bool has_core_each) {
  segment->claim(rank);
  std::vector<int> ranks(segment->ticket().ranks);
  std::iota(ranks.begin(), ranks.end(), 0);
  return std::make_shared<SharedTeam>(Group::Processes{segment, std::move(ranks), rank},
                                      segment->board(), options, has_core_each);
}

void require_cpu(const CommunicatorOptions& options) {
  if (options.backend == Backend::cuda)
    throw UsageError("the cuda back end runs only ranks that are threads of one process");
  if (options.backend == Backend::mpi)
    throw UsageError("the mpi back end needs an MPI communicator", "use Communicator::from_mpi");
}

}  // namespace tutti
