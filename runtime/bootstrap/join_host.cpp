#include <tutti/runtime/bootstrap/join_host.h>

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

struct PeerInfo {
  int rank = 0;
  Backend backend = Backend::cpu;
  std::uint64_t host = 0;
  cpu_set_t cores{};
  ShmSegment::Handle segment{};  // Only rank 0 fills it in.
  PackedError error{};
};

template <class T>
std::vector<T> gather_values(const AllgatherFunction& allgather, int ranks, const T& own) {
  std::vector<T> all(ranks);
  allgather(std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(all)));
  return all;
}

}  // namespace

std::shared_ptr<ShmBootstrap> join_host(int rank, int ranks, const AllgatherFunction& allgather,
                                        const CommunicatorOptions& options,
                                        const PackedError& own_error) {
  std::shared_ptr<ShmSegment> segment;
  PeerInfo own{.rank = rank, .backend = options.backend, .host = identify_host()};
  ::sched_getaffinity(0, sizeof own.cores, &own.cores);
  own.error = capture_error([&] {
    own_error.raise();
    if (rank != 0) return;
    segment =
        std::make_shared<ShmSegment>(ranks, ControlBlock::bytes_for(ranks), options.shared_bytes);
    own.segment = segment->handle();
  });

  const std::vector<PeerInfo> peers = gather_values(allgather, ranks, own);
  // A launcher may bind each rank to one core, so it is the cores of all that count.
  cpu_set_t cores{};
  for (int place = 0; const PeerInfo& peer : peers) {
    peer.error.raise();
    if (peer.rank != place++)
      throw UsageError(fmt::format("the allgather puts rank {} in place {}", peer.rank, place - 1));
    if (peer.backend != options.backend) throw UsageError("the ranks ask for different back ends");
    CPU_OR(&cores, &cores, &peer.cores);
  }
  if (std::ranges::count(peers, own.host, &PeerInfo::host) < ranks) return nullptr;

  std::shared_ptr<ShmBootstrap> bootstrap;
  const PackedError error = capture_error([&] {
    if (!segment) segment = std::make_shared<ShmSegment>(peers[0].segment);
    bootstrap = ShmBootstrap::join(segment, rank, {options.timeout, ranks <= CPU_COUNT(&cores)});
  });
  for (const PackedError& theirs : gather_values(allgather, ranks, error)) theirs.raise();
  return bootstrap;
}

}  // namespace tutti
