#include <tutti/dsl/support/index.h>
#include <tutti/runtime/bootstrap/join_host.h>

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>

namespace tutti {
namespace {

std::string boot_id() {
  std::string text;
  std::getline(std::ifstream("/proc/sys/kernel/random/boot_id"), text);
  return text;
}

struct HostPeerInfo {
  int rank = 0;
  Backend backend = Backend::cpu;
  std::uint64_t host = 0;
  std::uint64_t kernel = 0;  // Containers that share a kernel compete for its cores.
  cpu_set_t cores{};
  PackedError error{};
};

struct SegmentOffer {
  ShmSegment::Handle segment{};  // Only the lowest rank of each host fills it in.
  PackedError error{};
};

template <class T>
std::vector<T> allgather_values(const AllgatherFunction& allgather, int ranks, const T& own) {
  std::vector<T> all(ranks);
  allgather(std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(all)));
  return all;
}

/// Returns the host of each rank. Throws if a rank has failed, or the ranks are inconsistent.
std::vector<int> number_hosts(const std::vector<HostPeerInfo>& peers) {
  for (const HostPeerInfo& peer : peers) peer.error.throw_if_error();
  std::vector<int> hosts;
  std::map<std::uint64_t, int> numbers;
  for (const HostPeerInfo& peer : peers) {
    if (peer.rank != length(hosts))
      throw UsageError(
          fmt::format("the allgather puts rank {} at index {}", peer.rank, hosts.size()));
    if (peer.backend != peers[0].backend) throw UsageError("the ranks ask for different backends");
    hosts.push_back(numbers.try_emplace(peer.host, length(numbers)).first->second);
  }
  return hosts;
}

/// A launcher may bind each rank to one core, so this counts the union of the ranks' affinities.
bool has_core_per_rank(const std::vector<HostPeerInfo>& peers, std::uint64_t kernel) {
  cpu_set_t cores{};
  for (const HostPeerInfo& peer : peers)
    if (peer.kernel == kernel) CPU_OR(&cores, &cores, &peer.cores);
  return std::ranges::count(peers, kernel, &HostPeerInfo::kernel) <= CPU_COUNT(&cores);
}

}  // namespace

std::uint64_t host_hash(int host_id) {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  std::string text = fmt::format("{} {} {}", host_id, boot_id(), name.data());
  std::error_code ignored;
  for (const char* space : {"/proc/self/ns/pid", "/proc/self/ns/net"})
    text += std::filesystem::read_symlink(space, ignored);
  return std::hash<std::string>()(text);
}

HostGroup join_host(int rank, int ranks, const AllgatherFunction& allgather,
                    const CommunicatorOptions& options, const PackedError& own_error,
                    const std::shared_ptr<Transport>& transport) {
  HostPeerInfo own{.rank = rank,
                   .backend = options.backend,
                   .host = host_hash(options.host_id),
                   .kernel = std::hash<std::string>()(boot_id()),
                   .error = own_error};
  ::sched_getaffinity(0, sizeof own.cores, &own.cores);
  const std::vector<HostPeerInfo> peers = allgather_values(allgather, ranks, own);
  HostGroup group{number_hosts(peers)};

  std::vector<int> members;
  for (int peer = 0; peer < ranks; ++peer)
    if (group.hosts[peer] == group.hosts[rank]) members.push_back(peer);
  const bool is_one_host = length(members) == ranks;
  if (options.backend == Backend::mpi || (options.backend == Backend::nccl && !is_one_host))
    return group;

  std::shared_ptr<ShmSegment> segment;
  SegmentOffer offer;
  offer.error = capture_error([&] {
    if (rank != members[0]) return;
    segment = std::make_shared<ShmSegment>(
        length(members), ControlBlock::bytes_for(length(members)), options.shared_bytes);
    offer.segment = segment->handle();
  });
  const std::vector<SegmentOffer> offers = allgather_values(allgather, ranks, offer);
  for (const SegmentOffer& peer : offers) peer.error.throw_if_error();

  const PackedError error = capture_error([&] {
    if (!segment) segment = std::make_shared<ShmSegment>(offers[members[0]].segment);
    group.local = ShmBootstrap::join(
        segment, static_cast<int>(std::ranges::find(members, rank) - members.begin()),
        {options.timeout, has_core_per_rank(peers, own.kernel), is_one_host ? transport : nullptr},
        is_one_host ? std::vector<int>() : members);
  });
  for (const PackedError& peer_error : allgather_values(allgather, ranks, error))
    peer_error.throw_if_error();
  return group;
}

}  // namespace tutti
