// Two sockets of four GPUs. Each socket is fully linked, and each GPU is linked to its twin in the
// other. A V100 has six NVLinks for these four neighbours, so the pairs along one ring get two.
#include <tutti/topologies/topology.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

namespace tutti {

Topology ndv2() {
  constexpr int ranks = 8;
  constexpr int seats = 4;
  constexpr double nvlink_bandwidth = 25;
  constexpr std::array doubled_ring{0, 1, 3, 2, 6, 7, 5, 4};

  std::vector<Link> links;
  for (int from = 0; from < ranks; ++from)
    for (int to = 0; to < ranks; ++to) {
      if (from == to || (from / seats != to / seats && from % seats != to % seats)) continue;
      const auto apart =
          std::abs(std::ranges::find(doubled_ring, from) - std::ranges::find(doubled_ring, to));
      const int nvlinks = apart == 1 || apart == ranks - 1 ? 2 : 1;
      links.push_back(
          {.from = from, .to = to, .bandwidth = nvlinks * nvlink_bandwidth, .latency = 0.7});
    }
  return {"ndv2", ranks, std::move(links)};
}

}  // namespace tutti
