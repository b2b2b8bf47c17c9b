// Joins ranks that some other launcher has started.
#include <tutti/runtime/bootstrap/message_bootstrap.h>
#include <tutti/runtime/comm/backends.h>
#include <tutti/runtime/team/shared_team.h>

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace tutti {
namespace {

/// Equal for processes that can open each other's files in /proc, and that share a network.
std::uint64_t identify_host() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  std::string text;
  std::getline(std::ifstream("/proc/sys/kernel/random/boot_id"), text);
  text += name.data();
  std::error_code unknown;
  for (const char* space : {"/proc/self/ns/pid", "/proc/self/ns/net"})
    text += std::filesystem::read_symlink(space, unknown);
  return std::hash<std::string>()(text);
}

struct Card {
  int rank = 0;
  Backend backend = Backend::cpu;
  std::uint64_t host = 0;
  cpu_set_t cores{};
  ShmSegment::Handle handle{};  // rank 0's
  PackedError error{};
};

template <class T>
std::vector<T> collect(const Communicator::Allgather& allgather, int ranks, const T& own) {
  std::vector<T> all(ranks);
  allgather(std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(all)));
  return all;
}

}  // namespace

std::shared_ptr<Team> join_host(int rank, int ranks, const Communicator::Allgather& allgather,
                                const CommunicatorOptions& options) {
  std::shared_ptr<ShmSegment> segment;
  Card own{.rank = rank, .backend = options.backend, .host = identify_host()};
  ::sched_getaffinity(0, sizeof own.cores, &own.cores);
  own.error = capture_error([&] {
    check_options(ranks, options);
    require_no_mpi(options);
    if (rank != 0) return;
    segment =
        std::make_shared<ShmSegment>(ranks, ControlBlock::bytes_for(ranks), options.shared_bytes);
    own.handle = segment->handle();
  });

  const std::vector<Card> cards = collect(allgather, ranks, own);
  // A launcher may bind each rank to one core, so it is the cores of all that count.
  cpu_set_t cores{};
  for (int place = 0; const Card& card : cards) {
    card.error.raise();
    if (card.rank != place++)
      throw UsageError(fmt::format("the allgather puts rank {} in place {}", card.rank, place - 1));
    if (card.backend != options.backend) throw UsageError("the ranks ask for different back ends");
    CPU_OR(&cores, &cores, &card.cores);
  }
  if (std::ranges::count(cards, own.host, &Card::host) < ranks) return nullptr;

  std::shared_ptr<Team> team;
  const PackedError error = capture_error([&] {
    if (!segment) segment = std::make_shared<ShmSegment>(cards[0].handle);
    team = join_segment(segment, rank, options, ranks <= CPU_COUNT(&cores));
  });
  for (const PackedError& theirs : collect(allgather, ranks, error)) theirs.raise();
  return team;
}

Communicator Communicator::from_allgather(int rank, int ranks, const Allgather& allgather,
                                          const CommunicatorOptions& options) {
  check_options(ranks, {});
  if (rank < 0 || rank >= ranks)
    throw UsageError(fmt::format("rank {} is not one of the ranks 0 to {}", rank, ranks - 1));
  if (const std::shared_ptr<Team> host = join_host(rank, ranks, allgather, options))
    return {with_backend(host, rank, options), rank};
  if (uses_gpus(options.backend)) return {join_nccl(rank, ranks, allgather, options), rank};
  throw EnvironmentError("the ranks are on several hosts, so they cannot share memory",
                         "use Communicator::from_mpi");
}

Communicator Communicator::from_transport(std::unique_ptr<Transport> transport,
                                          const CommunicatorOptions& options) {
  const int rank = transport->rank();
  return {with_backend(join_transport(std::move(transport), options), rank, options), rank};
}

}  // namespace tutti
