// The most bandwidth that any schedule can reach on a topology, and the cut that holds it there.
#pragma once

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

}  // namespace tutti
