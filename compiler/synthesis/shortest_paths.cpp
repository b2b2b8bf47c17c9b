#include <tutti/compiler/synthesis/shortest_paths.h>

namespace tutti::synthesis {

Forest shortest_paths(const Fabric& fabric, const std::vector<int>& roots) {
  Loads loads(fabric);
  const auto cost = [&](const Fabric::Pair& pair) {
    double crowding = 0;
    for (const int link : pair.links)
      crowding += (loads.on(link) + 1) / fabric.links()[link].bandwidth;
    return pair.latency + 1e-6 * crowding;
  };
  Forest forest;
  for (const int root : roots)
    for (const Edge& edge : forest.emplace_back(cheapest_paths(fabric, root, cost)).edges)
      loads.add(edge.from, edge.to);
  set_waves(forest, fabric.ranks());
  return forest;
}

int find_centre(const Fabric& fabric) {
  const auto latency = [](const Fabric::Pair& pair) { return pair.latency; };
  std::vector<double> radii;
  for (int root = 0; root < fabric.ranks(); ++root) {
    std::vector<double> distances(fabric.ranks());
    for (const Edge& edge : cheapest_paths(fabric, root, latency).edges)
      distances[edge.to] =
          distances[edge.from] + latency(fabric.pairs()[fabric.pair(edge.from, edge.to)]);
    radii.push_back(std::ranges::max(distances));
  }
  return static_cast<int>(std::ranges::min_element(radii) - radii.begin());
}

}  // namespace tutti::synthesis
