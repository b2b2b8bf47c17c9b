// Topologies by name, and from files.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/topologies/topology.h>

#include <optional>
#include <string>

namespace tutti {

struct TopologyOptions {
  /// Joins so many of the machine by their network cards, numbering the ranks node by node.
  std::optional<int> nodes{};
  /// Of each such card, in GB/s.
  std::optional<double> network_bandwidth{};
  /// The rest are for `nvidia-smi topo -m`, which says neither. Of one NVLink, in GB/s.
  std::optional<double> link_bandwidth{};
  /// Whether the NVLinks go to a switch.
  std::optional<bool> nvswitch{};
};

/// A built-in machine such as "ndv4" or "torus:4x4", or else the path of a JSON file or of the
/// output of `nvidia-smi topo -m`. Throws a UsageError that names the place and the cause.
TUTTI_API Topology find_topology(const std::string& name, const TopologyOptions& options = {});

/// `full:N`: every rank is linked to every other.
TUTTI_API Topology full(int ranks);

}  // namespace tutti
