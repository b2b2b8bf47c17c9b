#include <tutti/dsl/support/index.h>
#include <tutti/dsl/support/text.h>
#include <tutti/topologies/explain.h>
#include <tutti/topologies/routes.h>

#include <fmt/format.h>

#include <algorithm>

namespace tutti {
namespace {

/// By rank: whether a path leads there from rank 0, or from there to rank 0.
std::vector<bool> connected_to_first(const Topology& topology, bool outward) {
  std::vector<std::vector<int>> next(topology.vertices());
  const auto add = [&](int from, int to) {
    next[outward ? from : to].push_back(outward ? to : from);
  };
  for (const Link& link : topology.desc().links) add(link.from, link.to);
  if (topology.desc().all_pairs)
    for (const std::vector<int>& node : topology.nodes())
      for (std::size_t i = 0; i < node.size(); ++i) add(node[i], node[(i + 1) % node.size()]);

  std::vector<bool> reached(next.size());
  for (std::vector<int> open{0}; !open.empty();) {
    const int vertex = open.back();
    open.pop_back();
    if (!reached[vertex]) open.insert(open.end(), next[vertex].begin(), next[vertex].end());
    reached[vertex] = true;
  }
  reached.resize(topology.ranks());
  return reached;
}

}  // namespace

std::string suggest_relay(const Topology& topology, int from, int to) {
  constexpr int max_named = 8;
  const std::vector<int> path = shortest_path(topology, from, to);
  if (path.empty()) return "no relay leads there either";
  const int relays = length(path) - 2;
  return fmt::format(
      "relay it, by way of rank {}{}",
      fmt::join(std::span(path).subspan(1, std::min(relays, max_named)), " and rank "),
      relays > max_named ? fmt::format(" and {} more", relays - max_named) : "");
}

std::string vertex_name(const Topology& topology, int vertex) {
  return vertex < topology.ranks() ? std::to_string(vertex)
                                   : topology.desc().switches[vertex - topology.ranks()];
}

std::string to_string(const Gap& gap) {
  return fmt::format("cut off {}: no path leads {} rank {}", format_ranks(gap.ranks),
                     gap.inward ? "there from" : "from there to", gap.other);
}

std::optional<Gap> find_gap(const Topology& topology) {
  for (const bool outward : {true, false}) {
    const std::vector<bool> connected = connected_to_first(topology, outward);
    std::vector<int> near;
    std::vector<int> far;
    for (int rank = 0; rank < topology.ranks(); ++rank)
      (connected[rank] ? near : far).push_back(rank);
    if (far.empty()) continue;
    return far.size() <= near.size() ? Gap{far, near[0], outward} : Gap{near, far[0], !outward};
  }
  return std::nullopt;
}

}  // namespace tutti
