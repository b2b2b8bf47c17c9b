// The most bandwidth that any schedule can reach on a topology, and the cut that holds it there.
#pragma once

#include <tutti/dsl/collective.h>
#include <tutti/topologies/topology.h>

#include <optional>
#include <vector>

namespace tutti {

struct Bound {
  double algbw = 0;           ///< GB/s: the larger buffer's bytes over the time.
  std::vector<int> inside{};  ///< The vertices whose data must cross the cut, ascending.
  std::vector<Link> cut{};    ///< The links that leave them.
  double cut_bandwidth = 0;
};

/// Every shard in a set of vertices must leave it, unless the set holds all ranks. So with x the
/// least of a set's outward bandwidth over its ranks, algbw is at most N x. Trees can reach that.
/// Nothing for one rank, which sends nothing.
std::optional<Bound> allgather_bound(const Topology& topology);

/// The least maximum flow from the root to a rank.
std::optional<Bound> broadcast_bound(const Topology& topology, int root = 0);

/// With r ranks inside a cut, r (N - r) of the N^2 parts must leave. To find the sparsest cut is
/// NP-hard, so beyond 20 vertices this is the best that a search finds. No schedule need reach it.
std::optional<Bound> alltoall_bound(const Topology& topology);

/// For any standard collective. One that runs another backwards has that one's bound, with the
/// links reversed. An allreduce's is the least cut between ranks, which the whole buffer must
/// cross; no schedule need reach that either.
std::optional<Bound> find_bound(const Topology& topology, CollectiveKind pattern, int root = 0);

}  // namespace tutti
