// Ways through a topology, for programs and errors that must follow its links.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/topologies/topology.h>

#include <optional>
#include <vector>

namespace tutti {

/// What a message from one rank to another travels over.
struct Route {
  std::vector<Link> links{};
  double bandwidth = 0;  ///< Of the narrowest.
  double latency = 0;    ///< Of all together.
  /// The slowest kind that a link names. With none: `network` between nodes, and else `nvlink`.
  LinkKind kind = LinkKind::nvlink;
};

/// A schedule cannot choose: two ranks talk over the path, through switches only, with the widest
/// bottleneck and then the fewest hops. Nothing if they are not linked.
TUTTI_API std::optional<Route> find_route(const Topology& topology, int from, int to);

/// The ranks on a path with the fewest relays, with both ends. Empty if there is none.
TUTTI_API std::vector<int> shortest_path(const Topology& topology, int from, int to);

struct Hop {
  int from = 0;
  int to = 0;
};

/// Sends that reach all ranks from `root`. Each rank that has been reached sends in every round, so
/// where all are linked this is the binomial tree. A hop comes after the one that it forwards.
TUTTI_API std::vector<Hop> tree_from(const Topology& topology, int root);

/// The same backwards: a rank sends once, after all that send to it.
TUTTI_API std::vector<Hop> tree_into(const Topology& topology, int root);

}  // namespace tutti
