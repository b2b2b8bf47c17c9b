#include <tutti/compiler/synthesis/prices.h>
#include <tutti/compiler/synthesis/shortest_paths.h>

#include <cmath>

namespace tutti::synthesis {
namespace {

/// The pairs that the searches for one forest may visit. A clock would make results differ.
constexpr std::int64_t max_work = 1 << 25;

class Market {
 public:
  explicit Market(const Fabric& fabric)
      : fabric_(fabric), loads_(fabric), prices_(fabric.links().size()) {
    for (const Link& link : fabric.links()) widest_ = std::max(widest_, link.bandwidth);
  }

  /// Each call of `reroute` must give every tree a way. Returns the forest of the best round.
  template <class Reroute>
  Forest settle(const Forest& forest, int rounds, Reroute reroute) {
    constexpr double gentlest = 3;
    constexpr double steepest = 60;
    Forest best;
    double least = std::numeric_limits<double>::infinity();
    for (int round = 0; round < rounds; ++round) {
      steepness_ = gentlest * std::pow(steepest / gentlest, 1.0 * round / rounds);
      peak_ = loads_.peak();
      for (int link = 0; link < length(prices_); ++link) reprice(link);
      reroute();
      if (loads_.peak() <= least) {
        least = loads_.peak();
        best = forest;
      }
    }
    set_waves(best, fabric_.ranks());
    return best;
  }

  double price(const Fabric::Pair& pair) const {
    double sum = 0;
    for (const int link : pair.links) sum += prices_[link];
    return sum;
  }

  void add(int from, int to, int chunks) {
    loads_.add(from, to, chunks);
    for (const int link : fabric_.pairs()[fabric_.pair(from, to)].links) reprice(link);
  }

 private:
  /// What one more chunk adds to the sum of the links' exponentials, and a toll against detours.
  void reprice(int link) {
    const double bandwidth = fabric_.links()[link].bandwidth;
    if (peak_ == 0) {
      prices_[link] = (loads_.on(link) + 1) / bandwidth / bandwidth;
      return;
    }
    const auto strain = [&](int chunks) {
      constexpr double no_overflow = 200;
      const double exponent = steepness_ * (chunks / bandwidth / peak_ - 1);
      return exponent < no_overflow ? std::exp(exponent)
                                    : std::exp(no_overflow) * exponent / no_overflow;
    };
    const double toll = 0.01 * steepness_ / widest_ / peak_;
    prices_[link] = strain(loads_.on(link) + 1) - strain(loads_.on(link)) + toll;
  }

  const Fabric& fabric_;
  Loads loads_;
  std::vector<double> prices_;
  double widest_ = 0;
  double steepness_ = 0;
  double peak_ = 0;  // at the start of the round
};

std::vector<int> parents_in(const Tree& tree, int ranks) {
  std::vector<int> parents(ranks, none);
  for (const Edge& edge : tree.edges) parents[edge.to] = edge.from;
  return parents;
}

std::vector<Edge> path_to(int rank, const std::vector<int>& parents) {
  std::vector<Edge> path;
  for (; parents[rank] != none; rank = parents[rank]) path.push_back({parents[rank], rank});
  std::ranges::reverse(path);
  return path;
}

/// Prim's method. A price only rises as the tree grows, so it is enough to look at it again last.
Tree grow_spanning_tree(const Fabric& fabric, Market& market, int root) {
  Tree tree{.root = root};
  std::vector<int> depths(fabric.ranks(), none);
  const auto cost = [&](int number) {
    const Fabric::Pair& pair = fabric.pairs()[number];
    const double both_ways =
        market.price(pair) + market.price(fabric.pairs()[fabric.pair(pair.to, pair.from)]);
    return both_ways * (1 + 0.02 * depths[pair.from]);
  };
  using Entry = std::pair<double, int>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> open;
  const auto reach = [&](int rank, int depth) {
    depths[rank] = depth;
    for (const int number : fabric.pairs_from(rank))
      if (const int to = fabric.pairs()[number].to;
          depths[to] == none && fabric.pair(to, rank) != none)
        open.emplace(cost(number), number);
  };
  for (reach(root, 0); !open.empty() && length(tree.edges) < fabric.ranks() - 1;) {
    const auto [known, number] = open.top();
    open.pop();
    const Fabric::Pair& pair = fabric.pairs()[number];
    if (depths[pair.to] != none) continue;
    if (const double now = cost(number); now > known * 1.05) {
      open.emplace(now, number);
      continue;
    }
    tree.edges.push_back({pair.from, pair.to});
    market.add(pair.from, pair.to, 1);
    market.add(pair.to, pair.from, 1);
    reach(pair.to, depths[pair.from] + 1);
  }
  return tree;
}

}  // namespace

Forest route_by_prices(const Fabric& fabric, int each) {
  const int ranks = fabric.ranks();
  Forest forest = seedlings(fabric.all_ranks(), ranks * each);
  Market market(fabric);
  const auto add = [&](const Tree& path, int chunks) {
    for (const Edge& edge : path.edges) market.add(edge.from, edge.to, chunks);
  };

  // On a large fabric, one search serves several chunks of a rank.
  constexpr int rounds = 16;
  const std::int64_t search = length(fabric.pairs()) + 16 * ranks;
  const auto groups = static_cast<int>(
      std::clamp<std::int64_t>(max_work / search / ranks / rounds, 1, ranks * each));
  const auto reroute_group = [&](int from, int group) {
    const auto chunks = std::span(forest).subspan(from * ranks * each, ranks * each);
    const auto chunk = [&](int i) { return (from * each + i) % length(chunks); };
    for (int i = group; i < length(chunks); i += groups) add(chunks[chunk(i)], -1);
    const std::vector<int> parents = parents_in(
        cheapest_paths(fabric, from, [&](const Fabric::Pair& pair) { return market.price(pair); }),
        ranks);
    for (int i = group; i < length(chunks); i += groups) {
      chunks[chunk(i)].edges = path_to(chunk(i) / each, parents);
      add(chunks[chunk(i)], 1);
    }
  };
  return market.settle(forest, rounds, [&] {
    for (int group = 0; group < groups; ++group)
      for (int from = 0; from < ranks; ++from) reroute_group(from, group);
  });
}

Forest route_by_latency(const Fabric& fabric) {
  Forest forest;
  for (const Tree& tree : shortest_paths(fabric, fabric.all_ranks())) {
    const std::vector<int> parents = parents_in(tree, fabric.ranks());
    for (int to = 0; to < fabric.ranks(); ++to) forest.push_back({tree.root, path_to(to, parents)});
  }
  set_waves(forest, fabric.ranks());
  return forest;
}

Forest span_by_prices(const Fabric& fabric, int trees) {
  Forest forest(trees);
  Market market(fabric);
  const std::int64_t search = 32 * std::ssize(fabric.pairs());
  const auto rounds = static_cast<int>(std::clamp<std::int64_t>(max_work / search / trees, 2, 24));
  forest = market.settle(forest, rounds, [&] {
    for (int number = 0; number < trees; ++number) {
      for (const Edge& edge : forest[number].edges) {
        market.add(edge.from, edge.to, -1);
        market.add(edge.to, edge.from, -1);
      }
      forest[number] = grow_spanning_tree(fabric, market, number * fabric.ranks() / trees);
    }
  });
  return length(forest[0].edges) == fabric.ranks() - 1 ? forest : Forest();
}

}  // namespace tutti::synthesis
