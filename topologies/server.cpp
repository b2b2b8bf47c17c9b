#include <tutti/dsl/error.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/index.h>
#include <tutti/topologies/server.h>

#include <fmt/core.h>

#include <numeric>
#include <utility>

namespace tutti {
namespace {

constexpr double latency_to_switch = 1.3;  // from a rank, through its card
constexpr double latency_to_card = 0.35;
constexpr double latency_from_card = 0.95;

void require_room(const TopologyDesc& one, int nodes) {
  if (nodes < 1) throw UsageError(fmt::format("--nodes is at least 1, not {}", nodes));
  for (const auto& [each, limit, things] :
       {std::tuple<std::int64_t, std::int64_t, const char*>{one.ranks, limits::ranks, "ranks"},
        {std::ssize(one.switches), limits::switches, "switches"},
        {std::ssize(one.links), limits::links, "links"}})
    if (each * nodes > limit)
      throw UsageError(fmt::format("{} nodes of {} have {} {}, past the limit of {}", nodes,
                                   one.name, each * nodes, things, limit));
}

/// "nvswitch0" is "nvswitch3" in node 3. Other names could clash so, and get a suffix.
std::string switch_name(const TopologyDesc& one, const std::string& name, int node) {
  return one.switches == std::vector<std::string>{"nvswitch0"} ? fmt::format("nvswitch{}", node)
                                                               : fmt::format("{}.{}", name, node);
}

void add_node(TopologyDesc& all, const TopologyDesc& one, int node) {
  const int first_rank = node * one.ranks;
  const int first_switch = all.ranks + length(all.switches);
  std::vector<int>& ranks = all.nodes.emplace_back(one.ranks);
  std::iota(ranks.begin(), ranks.end(), first_rank);
  for (const std::string& name : one.switches) all.add_switch(switch_name(one, name, node));
  const auto moved = [&](int vertex) {
    return vertex < one.ranks ? first_rank + vertex : first_switch + vertex - one.ranks;
  };
  for (const Link& link : one.links)
    all.links.push_back(link.between(moved(link.from), moved(link.to)));
}

void add_network(TopologyDesc& all, const Server& server) {
  const auto cable = [&](int from, int to, double latency) {
    all.add_duplex({from, to, server.card_bandwidth, latency, LinkKind::network});
  };
  // A card that ranks share is a switch, so that they share its bandwidth too.
  std::vector<int> cards;
  for (const std::vector<int>& node : all.nodes)
    for (const std::vector<int>& users : server.cards) {
      const bool shared = users.size() > 1;
      cards.push_back(shared ? all.add_switch(fmt::format("nic{}", cards.size())) : node[users[0]]);
      if (shared)
        for (const int user : users) cable(node[user], cards.back(), latency_to_card);
    }

  const auto latency = [&](int card) {
    return card < all.ranks ? latency_to_switch : latency_from_card;
  };
  if (cards.size() == 2 && cards[0] >= all.ranks)
    return cable(cards[0], cards[1], 2 * latency_from_card);
  const int hub = all.add_switch("ib");
  for (const int card : cards) cable(card, hub, latency(card));
}

}  // namespace

Server with_own_cards(TopologyDesc inside, double bandwidth) {
  Server server{.inside = std::move(inside), .card_bandwidth = bandwidth};
  for (int rank = 0; rank < server.inside.ranks; ++rank) server.cards.push_back({rank});
  return server;
}

TopologyDesc cluster(const Server& server, int nodes) {
  const TopologyDesc& one = server.inside;
  if (one.nodes.size() > 1)
    throw UsageError(fmt::format("--nodes joins single machines, but {} has {} nodes already",
                                 one.name, one.nodes.size()),
                     "leave --nodes out");
  require_room(one, nodes);
  if (nodes == 1) return one;

  TopologyDesc all{.ranks = one.ranks * nodes, .all_pairs = one.all_pairs};
  all.name = fmt::format("{}_x{}", one.name, nodes);
  for (int node = 0; node < nodes; ++node) add_node(all, one, node);
  add_network(all, server);
  return all;
}

}  // namespace tutti
