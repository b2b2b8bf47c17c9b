// Cut bounds: upper limits on the algorithm bandwidth that any schedule can reach on a topology,
// each with the bottleneck cut that sets the limit. Every function returns nullopt for a single
// rank, which sends nothing.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/collective.h>
#include <tutti/topologies/topology.h>

#include <optional>
#include <vector>

namespace tutti {

struct Bound {
  double algbw = 0;           ///< The limit on the algorithm bandwidth, in GB/s.
  std::vector<int> inside{};  ///< The vertices whose data must cross the cut, ascending.
  std::vector<Link> cut{};    ///< The links that leave `inside`.
  double cut_bandwidth = 0;   ///< The total bandwidth of `cut`, in GB/s.
};

/// Returns the allgather bound. The input of every rank in a set of vertices must leave the set,
/// unless the set contains all N ranks. If x is the minimum over such sets of the outgoing
/// bandwidth per rank in the set, algbw is at most N * x. A packing of spanning trees can reach
/// this bound, but may need very many trees, and switches that multicast.
TUTTI_PRIVATE_API std::optional<Bound> allgather_bound(const Topology& topology);

/// Returns the broadcast bound, which is the smallest maximum flow from `root` to any other rank.
TUTTI_PRIVATE_API std::optional<Bound> broadcast_bound(const Topology& topology, int root = 0);

/// Returns the alltoall bound. With r of the N ranks inside a cut, r * (N - r) of the N^2 parts
/// must leave it. Finding the sparsest cut is NP-hard, so above 20 vertices the result is the best
/// cut that a heuristic finds. The bound may not be achievable.
TUTTI_PRIVATE_API std::optional<Bound> alltoall_bound(const Topology& topology);

/// Returns the bound of any standard collective, or nullopt for a custom one. Reduce, reducescatter
/// and scatter are the duals of broadcast, allgather and gather, and use their bounds with the
/// links reversed. The allreduce bound is the minimum cut between ranks, which the whole buffer
/// must cross; it may not be achievable.
TUTTI_PRIVATE_API std::optional<Bound> find_bound(const Topology& topology, CollectiveKind kind,
                                                  int root = 0);

}  // namespace tutti
