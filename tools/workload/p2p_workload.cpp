#include <tutti/dsl/support/hash.h>
#include <tutti/tools/workload/p2p_workload.h>

#include <algorithm>

namespace tutti {
namespace {

int previous_rank(int rank, int ranks) { return (rank + ranks - 1) % ranks; }

}  // namespace

Collective p2p_collective(P2pKind kind, int ranks) {
  if (kind == P2pKind::alltoallv) return alltoall({.ranks = ranks});
  Collective collective(std::string(name(kind)), {.ranks = ranks});
  for (int rank = 0; rank < ranks; ++rank)
    collective.expect(rank, 0, {{.rank = previous_rank(rank, ranks)}});
  return collective;
}

Workload p2p_capacity(P2pKind kind, Workload mean) {
  if (kind == P2pKind::alltoallv) mean.part_count *= 2;
  return mean;
}

// Entries at the same distance from the two ends of the matrix of counts differ from the mean by
// opposite amounts. So a rank can compute its own row and column without the rest.
std::int64_t uneven_count(std::uint64_t seed, int ranks, int from, int to, std::int64_t mean) {
  const std::int64_t index = std::int64_t{from} * ranks + to;
  const std::int64_t opposite = std::int64_t{ranks} * ranks - 1 - index;
  if (index == opposite) return mean;
  const std::uint64_t bits = mix64(mix64(seed) + std::min(index, opposite));
  const std::int64_t deviation =
      bits % 4 == 0 ? mean : static_cast<std::int64_t>((bits >> 3) % (mean + 1));
  return ((bits & 4) != 0) == (index < opposite) ? mean + deviation : mean - deviation;
}

P2pWorkload::P2pWorkload(P2pKind kind, Communicator& communicator, RankBuffers& buffers,
                         std::int64_t mean_count)
    : communicator_(communicator),
      buffers_(buffers),
      mean_count_(mean_count),
      call_{.kind = kind,
            .input = buffers.input_elements(),
            .output = buffers.output_elements(),
            .to = (communicator.rank() + 1) % communicator.ranks(),
            .from = previous_rank(communicator.rank(), communicator.ranks())} {
  change_counts();
}

void P2pWorkload::change_counts() {
  if (call_.kind != P2pKind::alltoallv) return;
  const int rank = communicator_.rank();
  const int ranks = communicator_.ranks();
  std::vector<std::int64_t> sent(ranks);
  std::vector<std::int64_t> received(ranks);
  ++seed_;
  for (int peer = 0; peer < ranks; ++peer) {
    sent[peer] = uneven_count(seed_, ranks, rank, peer, mean_count_);
    received[peer] = uneven_count(seed_, ranks, peer, rank, mean_count_);
  }
  buffers_.resize_parts(std::move(sent), std::move(received));
  call_.input = buffers_.input_elements();
  call_.output = buffers_.output_elements();
  call_.send_counts = buffers_.input().uneven_counts;
  call_.recv_counts = buffers_.output().uneven_counts;
}

void P2pWorkload::run() const {
  if (call_.kind == P2pKind::alltoallv)
    communicator_.alltoallv(call_.input, call_.send_counts, call_.output, call_.recv_counts);
  else
    communicator_.group(
        {P2pOp::send(call_.input, call_.to), P2pOp::recv(call_.output, call_.from)});
}

}  // namespace tutti
