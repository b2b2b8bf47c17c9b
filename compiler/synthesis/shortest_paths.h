#pragma once

#include <tutti/compiler/synthesis/forest.h>

#include <algorithm>
#include <functional>
#include <limits>
#include <queue>
#include <utility>

namespace tutti::synthesis {

/// The cheapest paths from the root, by Dijkstra's method. `cost` takes a Fabric::Pair.
template <class Cost>
Tree cheapest_paths(const Fabric& fabric, int root, Cost cost) {
  Tree tree{.root = root};
  std::vector<double> distances(fabric.ranks(), std::numeric_limits<double>::infinity());
  std::vector<int> parents(fabric.ranks(), none);
  using Entry = std::pair<double, int>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> open;
  for (open.emplace(distances[root] = 0, root); !open.empty();) {
    const auto [distance, rank] = open.top();
    open.pop();
    if (distance > distances[rank]) continue;
    if (rank != root) tree.edges.push_back({parents[rank], rank});
    for (const int number : fabric.pairs_from(rank)) {
      const Fabric::Pair& pair = fabric.pairs()[number];
      if (distances[pair.to] <= distance) continue;
      if (const double through = distance + cost(pair); through < distances[pair.to]) {
        parents[pair.to] = rank;
        open.emplace(distances[pair.to] = through, pair.to);
      }
    }
  }
  return tree;
}

/// For tiny messages: a tree of the least latency from each root. Of equal paths it takes the one
/// that earlier trees have loaded least.
Forest shortest_paths(const Fabric& fabric, const std::vector<int>& roots);

/// The rank whose farthest rank is nearest.
int find_centre(const Fabric& fabric);

}  // namespace tutti::synthesis
