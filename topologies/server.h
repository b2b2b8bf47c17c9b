// A single machine with its network cards (NICs), and the construction of a cluster from it.
#pragma once

#include <tutti/topologies/topology.h>

#include <vector>

namespace tutti {

struct Server {
  TopologyDesc desc{};                   ///< The links inside the machine.
  std::vector<std::vector<int>> nics{};  ///< For each NIC, the ranks that share it.
  double nic_bandwidth = 0;              ///< Of each NIC, in GB/s.
};

/// Returns a server in which each rank has its own NIC of `bandwidth` GB/s.
Server with_nic_per_rank(TopologyDesc desc, double bandwidth = 12.5);

/// Returns a cluster of `nodes` servers, with ranks numbered node by node. All NICs connect to one
/// switch, except that two servers with one shared NIC each are cabled directly. A cluster of one
/// server has no network.
TopologyDesc make_cluster(const Server& server, int nodes);

}  // namespace tutti
