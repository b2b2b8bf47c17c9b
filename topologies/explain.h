// What messages say of a topology.
#pragma once

#include <tutti/topologies/topology.h>

namespace tutti {

/// The help for a send that has no link: "relay it, by way of rank 1".
std::string suggest_relay(const Topology& topology, int from, int to);

/// A rank's number, or a switch's name.
std::string vertex_name(const Topology& topology, int vertex);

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
