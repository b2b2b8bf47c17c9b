// Ways through a topology, for programs and errors that must follow its links.
#pragma once

#include <tutti/topologies/topology.h>

#include <optional>
#include <string>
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
std::optional<Route> find_route(const Topology& topology, int from, int to);

/// The ranks on a path with the fewest relays, with both ends. Empty if there is none.
std::vector<int> shortest_path(const Topology& topology, int from, int to);

/// The help for a send that has no link: "relay it, by way of rank 1".
std::string suggest_relay(const Topology& topology, int from, int to);

/// A rank's number, or a switch's name.
std::string vertex_name(const Topology& topology, int vertex);

struct Hop {
  int from = 0;
  int to = 0;
};

/// Sends that reach all ranks from `root`. Each rank that has been reached sends in every round, so
/// where all are linked this is the binomial tree. A hop comes after the one that it forwards.
std::vector<Hop> tree_from(const Topology& topology, int root);

/// The same backwards: a rank sends once, after all that send to it.
std::vector<Hop> tree_into(const Topology& topology, int root);

/// Ranks that no path reaches from `other` (inward), or from which none reaches it.
struct Gap {
  std::vector<int> ranks{};
  int other = 0;
  bool inward = true;
};

/// "cut off ranks 2-3: no path leads there from rank 0".
std::string to_string(const Gap& gap);

/// Nothing if every rank can reach every other, with relays. It gives the smaller side.
std::optional<Gap> find_gap(const Topology& topology);

}  // namespace tutti
