// The transpose of a topology, which turns a problem of sending from a rank into one of receiving.
#pragma once

#include <tutti/topologies/topology.h>

#include <utility>

namespace tutti {

inline Topology reverse_links(const Topology& topology) {
  TopologyDesc desc = topology.desc();
  for (Link& link : desc.links) link = link.reversed();
  return Topology(std::move(desc));
}

}  // namespace tutti
