// Chooses which rank sends which share of a cell, and keeps the rank sets and routes of a transfer.
//
// A rank that needs a cell gets it from the holders on its own node, if there are any. Otherwise
// the ranks of its node that need the cell each get an equal share of it from outside, and forward
// their shares to each other. So an element enters a node once, and all of the node's network cards
// are in use. In both cases the holders send equal amounts.
#pragma once

#include <tutti/runtime/transfer/tables.h>

#include <map>

namespace tutti {

class TransferRouter {
 public:
  /// Appends to the `rank_sets` and `routes` of `tables`, which must outlive the router.
  explicit TransferRouter(TransferTables& tables) : tables_(tables) {}

  /// Returns the index of a set of ranks, which may be given in any order and with repetitions.
  int rank_set(std::vector<int> ranks);

  /// Returns the index of the route from the set `holders` to the ranks of all `targets`.
  int route(int holders, std::span<const CellTarget> targets);

 private:
  using RankGroups = std::vector<std::vector<int>>;

  TransferRoute make_route(int holders, int receivers);

  /// Adds the hops with which `senders` bring the cell to each group of ranks once.
  void add_hops(TransferRoute& route, const std::vector<int>& senders, const RankGroups& groups);

  TransferTables& tables_;
  std::map<std::vector<int>, int> set_indices_;
  std::map<std::vector<int>, int> route_indices_;  // By the holders, and then each target's ranks.
  std::int64_t messages_ = 0;
};

}  // namespace tutti
