#include <tutti/runtime/bootstrap/join_host.h>

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace tutti {
namespace {

/// Returns a hash of the boot ID, the host name, and the PID and network namespaces. Processes
/// count as being on one host if their hashes are equal. They then see the same process IDs, which
/// they need to open rank 0's segment through /proc.
std::uint64_t host_hash() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  std::string text;
  std::getline(std::ifstream("/proc/sys/kernel/random/boot_id"), text);
  text += name.data();
  std::error_code ignored;
  for (const char* space : {"/proc/self/ns/pid", "/proc/self/ns/net"})
    text += std::filesystem::read_symlink(space, ignored);
  return std::hash<std::string>()(text);
}

struct HostPeerInfo {
  int rank = 0;
  Backend backend = Backend::cpu;
  std::uint64_t host = 0;
  cpu_set_t cores{};
  ShmSegment::Handle segment{};  // Only rank 0 fills it in.
  PackedError error{};
};

template <class T>
std::vector<T> allgather_values(const AllgatherFunction& allgather, int ranks, const T& own) {
  std::vector<T> all(ranks);
  allgather(std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(all)));
  return all;
}

}  // namespace

std::shared_ptr<ShmBootstrap> join_host(int rank, int ranks, const AllgatherFunction& allgather,
                                        const CommunicatorOptions& options,
                                        const PackedError& own_error) {
  std::shared_ptr<ShmSegment> segment;
  HostPeerInfo own{.rank = rank, .backend = options.backend, .host = host_hash()};
  ::sched_getaffinity(0, sizeof own.cores, &own.cores);
  own.error = capture_error([&] {
    own_error.throw_if_error();
    if (rank != 0) return;
    segment =
        std::make_shared<ShmSegment>(ranks, ControlBlock::bytes_for(ranks), options.shared_bytes);
    own.segment = segment->handle();
  });

  const std::vector<HostPeerInfo> peers = allgather_values(allgather, ranks, own);
  // A launcher may bind each rank to one core, so count the union of all ranks' CPU affinities.
  cpu_set_t cores{};
  for (int index = 0; const HostPeerInfo& peer : peers) {
    peer.error.throw_if_error();
    if (peer.rank != index++)
      throw UsageError(fmt::format("the allgather puts rank {} at index {}", peer.rank, index - 1));
    if (peer.backend != options.backend) throw UsageError("the ranks ask for different backends");
    CPU_OR(&cores, &cores, &peer.cores);
  }
  if (std::ranges::count(peers, own.host, &HostPeerInfo::host) < ranks) return nullptr;

  std::shared_ptr<ShmBootstrap> bootstrap;
  const PackedError error = capture_error([&] {
    if (!segment) segment = std::make_shared<ShmSegment>(peers[0].segment);
    bootstrap = ShmBootstrap::join(segment, rank, {options.timeout, ranks <= CPU_COUNT(&cores)});
  });
  for (const PackedError& peer_error : allgather_values(allgather, ranks, error))
    peer_error.throw_if_error();
  return bootstrap;
}

}  // namespace tutti
