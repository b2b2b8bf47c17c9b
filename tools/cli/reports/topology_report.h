// A topology's links, and its cut bounds for three collectives.
#pragma once

#include <tutti/tools/cli/console.h>
#include <tutti/topologies/bounds.h>

namespace tutti::cli {

struct TopologyReport {
  /// Finds the bounds.
  TopologyReport(Topology machine, int broadcast_root);

  Topology topology;
  int root;
  std::optional<Bound> broadcast;
  std::optional<Bound> allgather;
  std::optional<Bound> alltoall;
};

/// Returns a rank's number, or a switch's name.
Json vertex_json(const Topology& topology, int vertex);

std::string to_text(const TopologyReport& report);

/// Returns a topology file, with the bounds.
Json to_json(const TopologyReport& report);

}  // namespace tutti::cli
