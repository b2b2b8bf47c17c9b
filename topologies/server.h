// One node, and how several of them are joined.
#pragma once

#include <tutti/topologies/topology.h>

#include <vector>

namespace tutti {

struct Server {
  TopologyDesc inside{};
  std::vector<std::vector<int>> cards{};  ///< For each network card, the ranks that share it.
  double card_bandwidth = 0;
};

/// Gives each rank a card of its own.
Server with_own_cards(TopologyDesc inside, double bandwidth = 12.5);

/// That many servers, with all their cards on one switch. Ranks are numbered node by node.
TopologyDesc cluster(const Server& server, int nodes);

}  // namespace tutti
