#include <tutti/compiler/simulate/cost_model.h>

#include <algorithm>

namespace tutti {

double CostModel::block_bandwidth_on(const Topology& topology) const {
  // A topology does not name its GPUs. An H100's port has 450 GB/s, and an A100's 300.
  const auto is_hopper_port = [&](const Link& link) {
    return link.from < topology.ranks() && link.bandwidth >= 400;
  };
  return block_bandwidth.value_or(std::ranges::any_of(topology.desc().links, is_hopper_port) ? 37
                                                                                             : 20);
}

double hop_latency(const Route& route, Protocol protocol) {
  return std::max(costs_of(protocol).hop[static_cast<int>(route.kind)], route.latency);
}

double usable_bandwidth(const Link& link, LinkKind route) {
  constexpr double nvlink_efficiency = 0.8;
  return link.bandwidth * (link.kind.value_or(route) == LinkKind::nvlink ? nvlink_efficiency : 1);
}

}  // namespace tutti
