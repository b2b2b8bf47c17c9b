// All trees grow together, by one level a round, which keeps them shallow.
//
// By Lovász's proof of Edmonds' theorem, a forest can be finished as long as each rank can draw a
// flow from all the trees that lack it. An edge into a rank can spoil only that rank's flow. So one
// flow settles all the edges that a rank gets in a round: those of the trees whose unit comes
// straight from a neighbour. ForestColl (arXiv 2402.06787) needs a flow for each edge.
#include <tutti/compiler/synthesis/pack_trees.h>
#include <tutti/compiler/synthesis/supply.h>
#include <tutti/dsl/error.h>

#include <algorithm>
#include <tuple>
#include <utility>

namespace tutti::synthesis {
namespace {

Growth start_growth(const Fabric& fabric, const Apportionment& plan, const Forest& forest) {
  Growth growth{.trees = length(forest)};
  growth.arcs_into.resize(fabric.ranks());
  growth.arcs_from.resize(fabric.ranks());
  growth.reached.assign(fabric.ranks(), TreeSet(growth.trees));
  for (int tree = 0; tree < growth.trees; ++tree) growth.reached[forest[tree].root].add(tree);
  for (int number = 0; number < length(plan.rooms); ++number) {
    if (plan.rooms[number] == 0) continue;
    const Fabric::Pair& pair = fabric.pairs()[number];
    growth.arcs_into[pair.to].push_back(length(growth.arcs));
    growth.arcs_from[pair.from].push_back(length(growth.arcs));
    const auto room = static_cast<int>(std::min<std::int64_t>(plan.rooms[number], growth.trees));
    growth.arcs.push_back({pair.from, pair.to, room});
  }
  return growth;
}

class Packer {
 public:
  Packer(const Fabric& fabric, const Apportionment& plan)
      : forest_(seedlings(plan.demand.roots, plan.demand.each)),
        growth_(start_growth(fabric, plan, forest_)),
        first_arcs_(growth_.arcs),
        supply_(growth_),
        offers_(forest_.size()),
        edges_left_(std::ssize(forest_) * (fabric.ranks() - 1)) {}

  /// With no flows it is quicker, but it may get stuck.
  std::optional<Forest> pack(bool with_flows) && {
    const int ranks = length(growth_.reached);
    while (edges_left_ > 0) {
      const std::int64_t before = edges_left_;
      last_round_ = growth_.reached;
      for (int rank = 0; rank < ranks; ++rank) extend_to(rank, with_flows);
      if (edges_left_ == before && with_flows)
        for (int rank = 0; rank < ranks; ++rank) force_an_edge_into(rank);
      if (edges_left_ == before) return std::nullopt;
    }
    set_waves(forest_, ranks);
    return std::move(forest_);
  }

 private:
  struct Graft {
    int tree;
    int arc;
  };

  void graft(Graft edge) {
    Growth::Arc& arc = growth_.arcs[edge.arc];
    --arc.room;
    growth_.reached[arc.to].add(edge.tree);
    forest_[edge.tree].edges.push_back({arc.from, arc.to});
    --edges_left_;
  }

  void cut_off(Graft edge) {
    Growth::Arc& arc = growth_.arcs[edge.arc];
    ++arc.room;
    growth_.reached[arc.to].remove(edge.tree);
    forest_[edge.tree].edges.pop_back();
    ++edges_left_;
  }

  /// The trees that could reach the rank in this round: first those with the fewest ways there, and
  /// of them the smallest, so that two ranks do not fetch one tree over a narrow cut.
  std::vector<int> gather_offers(int rank) {
    std::vector<int> trees;
    for (const int arc : growth_.arcs_into[rank]) {
      if (growth_.arcs[arc].room == 0) continue;
      last_round_[growth_.arcs[arc].from].for_each_not_in(growth_.reached[rank], [&](int tree) {
        if (offers_[tree].empty()) trees.push_back(tree);
        offers_[tree].push_back(arc);
        return true;
      });
    }
    std::ranges::sort(trees, {}, [&](int tree) {
      return std::tuple(offers_[tree].size(), forest_[tree].edges.size(), tree);
    });
    return trees;
  }

  void extend_to(int rank, bool with_flows) {
    const std::vector<int> trees = gather_offers(rank);
    const auto emptiness = [&](int arc) {
      return 1.0 * growth_.arcs[arc].room / first_arcs_[arc].room;
    };
    std::vector<Graft> grafts;
    for (const int tree : trees)
      if (const int arc = std::ranges::max(offers_[tree], {}, emptiness); emptiness(arc) > 0)
        graft(grafts.emplace_back(Graft{tree, arc}));
    if (with_flows && !grafts.empty()) revise(rank, trees, grafts);
    for (const int tree : trees) offers_[tree].clear();
  }

  /// Starts the rank's flow from the edges that it was given, and keeps what the flow makes of
  /// them.
  void revise(int rank, const std::vector<int>& trees, const std::vector<Graft>& grafts) {
    for (const Graft& edge : grafts) cut_off(edge);
    supply_.aim_at(rank);
    for (const Graft& edge : grafts) supply_.feed(edge.tree, edge.arc);
    if (!supply_.complete()) return;
    for (const int tree : trees)
      for (const int arc : offers_[tree])
        if (supply_.supplier(tree) == growth_.arcs[arc].from && supply_.take_unit_of(arc))
          graft({tree, arc});
  }

  /// Some edge always keeps the forest possible, though a flow may happen to go round it.
  void force_an_edge_into(int rank) {
    for (const int arc : growth_.arcs_into[rank]) {
      const auto fails = [&](int tree) {
        graft({tree, arc});
        supply_.aim_at(rank);
        if (supply_.complete()) return false;
        cut_off({tree, arc});
        return true;
      };
      if (growth_.arcs[arc].room > 0 &&
          !last_round_[growth_.arcs[arc].from].for_each_not_in(growth_.reached[rank], fails))
        return;
    }
  }

  Forest forest_;
  Growth growth_;
  std::vector<Growth::Arc> first_arcs_;  // with all their room
  Supply supply_;
  std::vector<TreeSet> last_round_;       // what had reached each rank by its end
  std::vector<std::vector<int>> offers_;  // by tree: the arcs on which it can reach one rank
  std::int64_t edges_left_;
};

}  // namespace

Forest pack_trees(const Fabric& fabric, const Apportionment& plan) {
  for (const bool with_flows : {false, true})
    if (auto forest = Packer(fabric, plan).pack(with_flows)) return *std::move(forest);
  throw InternalError("the trees cannot be packed, though every cut has room for them",
                      "this is a bug in tutti: please report it, with the topology");
}

}  // namespace tutti::synthesis
