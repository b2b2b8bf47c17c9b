#include <tutti/dsl/error.h>
#include <tutti/dsl/limits.h>
#include <tutti/runtime/transfer/router.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti {

int TransferRouter::rank_set(std::vector<int> ranks) {
  std::ranges::sort(ranks);
  ranks.erase(std::ranges::unique(ranks).begin(), ranks.end());
  const auto [entry, is_new] = set_indices_.try_emplace(ranks, length(tables_.rank_sets));
  if (is_new) tables_.rank_sets.push_back(std::move(ranks));
  return entry->second;
}

int TransferRouter::route(int holders, std::span<const CellTarget> targets) {
  std::vector<int> key{holders};
  for (const CellTarget& target : targets) key.push_back(target.ranks);
  const auto [entry, is_new] = route_indices_.try_emplace(std::move(key), length(tables_.routes));
  if (!is_new) return entry->second;
  std::vector<int> receivers;
  for (const CellTarget& target : targets)
    std::ranges::copy(tables_.rank_sets[target.ranks], std::back_inserter(receivers));
  tables_.routes.push_back(make_route(holders, rank_set(std::move(receivers))));
  return entry->second;
}

TransferRoute TransferRouter::make_route(int holders, int receivers) {
  struct NodeRanks {
    std::vector<int> holders;
    std::vector<int> receivers;  // Only those that are not holders.
  };
  const std::vector<int> all_holders = tables_.rank_sets[holders];  // `add_hops` adds rank sets.
  std::map<int, NodeRanks> nodes;
  for (const int rank : tables_.rank_sets[receivers])
    if (!std::ranges::binary_search(all_holders, rank))
      nodes[tables_.spec.nodes[rank]].receivers.push_back(rank);
  for (const int rank : all_holders)
    if (const auto node = nodes.find(tables_.spec.nodes[rank]); node != nodes.end())
      node->second.holders.push_back(rank);

  TransferRoute route{holders, receivers};
  RankGroups remote;
  for (const auto& [number, node] : nodes) {
    if (node.holders.empty()) {
      remote.push_back(node.receivers);
      continue;
    }
    RankGroups single_ranks;
    for (const int rank : node.receivers) single_ranks.push_back({rank});
    add_hops(route, node.holders, single_ranks);
  }
  add_hops(route, all_holders, remote);
  return route;
}

// Lay one copy of the cell for each group end to end, and give each sender an equal stretch of that
// line. A copy is `senders` units long, so a stretch is `groups` units long. Within a group, each
// unit is cut into one part for each member.
void TransferRouter::add_hops(TransferRoute& route, const std::vector<int>& senders,
                              const RankGroups& groups) {
  const int copy_units = length(senders);
  const int stretch_units = length(groups);
  for (int group = 0; group < length(groups); ++group) {
    const int members = length(groups[group]);
    const int parts = copy_units * members;
    messages_ += members * members + copy_units / stretch_units;
    if (messages_ > limits::transfer_entries)
      throw UsageError(fmt::format("the routes of the transfer are past the limit of {} hops",
                                   limits::transfer_entries));
    const int group_set = rank_set(groups[group]);
    for (int member = 0; member < members; ++member) {
      const int rank = groups[group][member];
      const CellShare share{member * copy_units, (member + 1) * copy_units, parts};
      for (int first = share.first, end = 0; first < share.end; first = end) {
        const int sender = (group * copy_units + first / members) / stretch_units;
        const int end_unit =
            std::min((sender + 1) * stretch_units - group * copy_units, copy_units);
        end = std::min(share.end, end_unit * members);
        route.sends.push_back({senders[sender], rank_set({rank}), {first, end, parts}});
      }
      if (members > 1) route.forwards.push_back({rank, group_set, share});
    }
  }
}

}  // namespace tutti
