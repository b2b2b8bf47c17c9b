#include <tutti/dsl/support/text.h>
#include <tutti/runtime/comm/backends.h>
#include <tutti/tools/cli/peer.h>

#include <fmt/core.h>
#include <malloc.h>

namespace tutti::cli {
namespace {

constexpr std::array<std::string_view, 3> peer_names{"mpi", "nccl", "copy"};

/// MPI allocates in its large calls, and is twice as fast where that maps no new pages.
void keep_freed_memory() {
  ::mallopt(M_MMAP_MAX, 0);         // NOLINT(concurrency-mt-unsafe)
  ::mallopt(M_TRIM_THRESHOLD, -1);  // NOLINT(concurrency-mt-unsafe)
}

}  // namespace

std::optional<Peer> peer_flag(const Flag& text) {
  return text ? std::optional(static_cast<Peer>(choose("peer", peer_names, *text))) : std::nullopt;
}

std::string_view name(Peer peer) {
  return std::array{"MPI", "NCCL", "copy"}[static_cast<int>(peer)];
}

void require_possible(Peer peer, const Launch& launch, Backend backend) {
  if (uses_gpus(backend) == (peer == Peer::mpi))
    throw UsageError(fmt::format("--against {} needs --backend {}, not {}",
                                 peer_names[static_cast<int>(peer)],
                                 peer == Peer::mpi ? "cpu or mpi" : "cuda or nccl", name(backend)));
  if (peer == Peer::mpi && launch.world()->ranks() == 1)
    throw UsageError("--against mpi needs a process for each rank",
                     "start it with mpirun -np 2, or more");
}

Baseline make_baseline(Peer peer, const Launch& launch, Communicator& communicator,
                       std::size_t max_bytes) {
  if (peer == Peer::nccl) return nccl_baseline(communicator);
  if (peer == Peer::copy) return copy_baseline(communicator, max_bytes);
  keep_freed_memory();
  return std::bind_front(&MpiWorld::call, launch.world());
}

}  // namespace tutti::cli
