// What a schedule puts on the links, counted from its steps with no help from the simulator.
#pragma once

#include <tutti/compiler/verify/verify.h>
#include <tutti/topologies/bounds.h>
#include <tutti/topologies/routes.h>

#include <algorithm>
#include <map>

namespace tutti::test {

/// The algbw at which the busiest link is full.
inline double counted_algbw(const VerifiedSchedule& verified, const Topology& topology) {
  std::map<std::pair<int, int>, int> by_pair;
  for (const Gpu& gpu : verified.schedule().gpus)
    for (const ThreadBlock& block : gpu.blocks)
      for (const Step& step : block.steps)
        if (sends(step.type)) by_pair[{gpu.id, block.send_peer.value_or(-1)}] += step.count;

  std::map<std::pair<int, int>, double> by_link;
  double busiest = 0;
  for (const auto& [pair, chunks] : by_pair) {
    const Route route = find_route(topology, pair.first, pair.second).value_or(Route());
    if (route.links.empty()) return 0;
    for (const Link& link : route.links)
      busiest = std::max(busiest, by_link[{link.from, link.to}] += chunks / link.bandwidth);
  }
  return verified.schedule().chunks_per_loop / busiest;
}

inline double bound_of(const VerifiedSchedule& verified, const Topology& topology) {
  const Collective collective = verified.collective(verified.schedule().in_place);
  return find_bound(topology, collective.kind(), collective.config().root).value_or(Bound()).algbw;
}

inline double share_of_bound(const VerifiedSchedule& verified, const Topology& topology) {
  return counted_algbw(verified, topology) / bound_of(verified, topology);
}

}  // namespace tutti::test
