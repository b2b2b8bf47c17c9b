#include <tutti/dsl/support/index.h>
#include <tutti/runtime/comm/built_in_choice.h>
#include <tutti/topologies/catalog.h>

#include <algorithm>

namespace tutti {
namespace {

constexpr std::int64_t any_size = INT64_MAX;
constexpr int any_ranks = INT32_MAX;

/// The rank limit for programs in which all pairs communicate, whose plans grow with the square of
/// the rank count.
constexpr int few_ranks = 32;

/// The rank limit for a hierarchical program whose compile time grows with the square of the rank
/// count, if a cheaper program can replace it.
constexpr int many_ranks = 1024;

/// Up to this size, allreduce_leaders is chosen over allreduce_rails.
constexpr std::int64_t small_size = 16 << 10;

/// Up to this size, built-in programs on the cuda backend use the LL (low latency) protocol.
constexpr std::int64_t max_low_latency_bytes = 16 << 10;

// The conditions of the rules.
bool always(const CommProperties& /*comm*/) { return true; }
bool on_cpu(const CommProperties& comm) { return comm.backend == Backend::cpu; }
bool on_cuda(const CommProperties& comm) { return comm.backend == Backend::cuda; }
bool on_one_host(const CommProperties& comm) { return comm.hosts == 1; }
bool across_hosts(const CommProperties& comm) { return comm.hosts > 1; }
bool invariant(const CommProperties& comm) { return comm.batch_invariant; }

/// Whether all-pairs steps, within each host and between the hosts, are cheap to compile and to
/// run.
bool on_small_cluster(const CommProperties& comm) {
  return across_hosts(comm) && comm.hosts <= few_ranks && comm.max_ranks_per_host <= few_ranks &&
         comm.ranks <= 256;
}

template <int MinRanksOnLargestHost>
bool across_hosts_of(const CommProperties& comm) {
  return across_hosts(comm) && comm.max_ranks_per_host >= MinRanksOnLargestHost;
}

template <int MaxHosts>
bool invariant_on(const CommProperties& comm) {
  return invariant(comm) && comm.hosts <= MaxHosts;
}

struct BuiltInRule {
  CollectiveKind kind;
  bool (*condition)(const CommProperties&);
  int max_ranks;
  std::int64_t max_bytes;
  std::string_view program;
  std::string_view program_for_unregistered{};
};

// The first matching rule wins. The cuda thresholds come from the measurements in docs/figures.md,
// of a prototype with 8 ranks on one H100. With staged access, which unregistered buffers need,
// allreduce_allpairs was faster at 1 MiB and allreduce_ring at 16 MiB. In allreduce_oneshot, a rank
// sends its whole input to every peer. Its threshold therefore shrinks as the ranks increase, so
// that a rank sends about the same number of bytes.
//
// allreduce_rails reduces in the same order as allreduce_oneshot on one host, and as
// allreduce_leaders on up to 8 hosts. The plan of alltoall_two_step has two messages where
// alltoall_direct has one for each rank of a host, so it gains nothing on hosts of two ranks.
// clang-format off
constexpr std::array built_in_rules{
    // The one-shot allreduce reduces in rank order, so it is batch invariant too.
    BuiltInRule{CollectiveKind::allreduce,     on_cuda,            8,          16 << 10,     "allreduce_oneshot"},
    BuiltInRule{CollectiveKind::allreduce,     on_cuda,            16,         8 << 10,      "allreduce_oneshot"},
    BuiltInRule{CollectiveKind::allreduce,     on_cuda,            few_ranks,  4 << 10,      "allreduce_oneshot"},
    BuiltInRule{CollectiveKind::allreduce,     on_one_host,        8,          1 << 10,      "allreduce_oneshot"},
    BuiltInRule{CollectiveKind::allreduce,     on_one_host,        few_ranks,  128,          "allreduce_oneshot"},

    // Batch invariance. A reduce needs no rule, because it has one chunk and one program.
    BuiltInRule{CollectiveKind::allreduce,     invariant_on<1>,    few_ranks,  any_size,     "allreduce_rails"},
    BuiltInRule{CollectiveKind::allreduce,     invariant_on<8>,    many_ranks, small_size,   "allreduce_leaders"},
    BuiltInRule{CollectiveKind::allreduce,     invariant_on<32>,   many_ranks, any_size,     "allreduce_rails"},
    BuiltInRule{CollectiveKind::allreduce,     invariant,          any_ranks,  any_size,     "allreduce_leaders"},
    BuiltInRule{CollectiveKind::reducescatter, invariant,          any_ranks,  any_size,     "reducescatter_rails"},

    // Several hosts.
    BuiltInRule{CollectiveKind::allreduce,     on_small_cluster,   any_ranks,  small_size,   "allreduce_leaders"},
    BuiltInRule{CollectiveKind::allreduce,     on_small_cluster,   any_ranks,  any_size,     "allreduce_rails"},
    BuiltInRule{CollectiveKind::allreduce,     across_hosts,       many_ranks, 256 << 10,    "allreduce_leaders"},
    BuiltInRule{CollectiveKind::allreduce,     across_hosts,       many_ranks, any_size,     "allreduce_hierarchical"},
    BuiltInRule{CollectiveKind::allreduce,     across_hosts,       any_ranks,  any_size,     "allreduce_leaders"},
    BuiltInRule{CollectiveKind::broadcast,     across_hosts,       any_ranks,  any_size,     "broadcast_leaders"},
    BuiltInRule{CollectiveKind::reduce,        across_hosts,       any_ranks,  any_size,     "reduce_leaders"},
    BuiltInRule{CollectiveKind::allgather,     across_hosts_of<2>, few_ranks,  16 << 10,     "allgather_direct"},
    BuiltInRule{CollectiveKind::allgather,     across_hosts_of<2>, any_ranks,  any_size,     "allgather_hierarchical"},
    BuiltInRule{CollectiveKind::reducescatter, across_hosts,       any_ranks,  any_size,     "reducescatter_rails"},
    BuiltInRule{CollectiveKind::alltoall,      across_hosts_of<3>, many_ranks, 256 << 10,    "alltoall_two_step"},

    // One host, and the calls that gain nothing from a hierarchy.
    BuiltInRule{CollectiveKind::allreduce,     on_cuda,            few_ranks,  4 << 20,      "allreduce_allpairs"},
    BuiltInRule{CollectiveKind::allreduce,     on_cuda,            few_ranks,  any_size,     "allreduce_allpairs", "allreduce_ring"},
    BuiltInRule{CollectiveKind::allreduce,     always,             few_ranks,  any_size,     "allreduce_allpairs"},
    BuiltInRule{CollectiveKind::allreduce,     always,             any_ranks,  256 << 10,    "allreduce_tree"},
    BuiltInRule{CollectiveKind::allreduce,     always,             any_ranks,  any_size,     "allreduce_ring"},
    BuiltInRule{CollectiveKind::broadcast,     on_cpu,             few_ranks,  any_size,     "broadcast_direct"},
    BuiltInRule{CollectiveKind::broadcast,     on_cuda,            few_ranks,  16 << 10,     "broadcast_direct"},
    BuiltInRule{CollectiveKind::broadcast,     always,             any_ranks,  any_size,     "broadcast_tree"},
    BuiltInRule{CollectiveKind::reduce,        always,             any_ranks,  any_size,     "reduce_tree"},
    BuiltInRule{CollectiveKind::allgather,     always,             few_ranks,  any_size,     "allgather_direct"},
    BuiltInRule{CollectiveKind::allgather,     always,             any_ranks,  any_size,     "allgather_ring"},
    BuiltInRule{CollectiveKind::reducescatter, always,             few_ranks,  any_size,     "reducescatter_direct"},
    BuiltInRule{CollectiveKind::reducescatter, always,             any_ranks,  any_size,     "reducescatter_ring"},
    BuiltInRule{CollectiveKind::alltoall,      always,             any_ranks,  any_size,     "alltoall_direct"},
    BuiltInRule{CollectiveKind::gather,        always,             any_ranks,  any_size,     "gather_direct"},
    BuiltInRule{CollectiveKind::scatter,       always,             any_ranks,  any_size,     "scatter_direct"}};
// clang-format on

}  // namespace

BuiltInChoice choose_built_in(CollectiveKind kind, std::int64_t bytes, const CommProperties& comm) {
  std::int64_t min_bytes = 0;
  for (const BuiltInRule& rule : built_in_rules) {
    if (rule.kind != kind || !rule.condition(comm) || comm.ranks > rule.max_ranks) continue;
    if (bytes > rule.max_bytes) {
      min_bytes = std::max(min_bytes, rule.max_bytes + 1);
      continue;
    }
    BuiltInChoice choice{rule.program, rule.program_for_unregistered, Protocol::simple, min_bytes,
                         rule.max_bytes};
    if (!on_cuda(comm)) return choice;
    if (bytes > max_low_latency_bytes) {
      choice.min_bytes = std::max(min_bytes, max_low_latency_bytes + 1);
    } else {
      choice.max_bytes = std::min(rule.max_bytes, max_low_latency_bytes);
      choice.protocol = Protocol::ll;
    }
    return choice;
  }
  throw UsageError("a custom collective has no built-in program",
                   "load its schedule, and pass the plan to Communicator::run");
}

Topology host_topology(std::span<const int> hosts) {
  Topology one_host = full(length(hosts));
  const int last_host = std::ranges::max(hosts);
  if (last_host == 0) return one_host;

  TopologyDesc desc{
      .name = "hosts", .ranks = length(hosts), .all_pairs = one_host.desc().all_pairs};
  desc.nodes.resize(last_host + 1);
  const int network = desc.add_switch("network");
  for (int rank = 0; rank < desc.ranks; ++rank) {
    desc.nodes.at(hosts[rank]).push_back(rank);
    // The figures are typical of TCP. No built-in program depends on them.
    desc.add_duplex({.from = rank, .to = network, .bandwidth = 3, .latency = 5});
  }
  return Topology(std::move(desc));
}

}  // namespace tutti
