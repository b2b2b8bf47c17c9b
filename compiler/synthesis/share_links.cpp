// A linear program. Each root sends one tree, and the variables are each pair's room for trees, and
// the load: the most room on a link for each GB/s that it has. Every cut of the ranks is a
// constraint, so one is added only when a solution leaves it too narrow.
#include <tutti/compiler/synthesis/rooms.h>
#include <tutti/compiler/synthesis/share_links.h>
#include <tutti/compiler/synthesis/simplex.h>
#include <tutti/dsl/support/hash.h>

#include <algorithm>
#include <cmath>

namespace tutti::synthesis {
namespace {

/// Only the load counts. The rooms' costs break ties, on which the method would go in circles.
std::vector<double> costs_for(int pairs) {
  std::vector<double> costs;
  for (int pair = 0; pair < pairs; ++pair)
    costs.push_back(1e-7 * static_cast<double>(1024 + mix64(pair) % 1024) / 1024);
  costs.push_back(1);
  return costs;
}

class Sharer {
 public:
  Sharer(const Fabric& fabric, const std::vector<int>& roots)
      : fabric_(fabric),
        demand_{roots, 1 << 20},
        pairs_(length(fabric.pairs())),
        widest_(std::ranges::max(fabric.links(), {}, &Link::bandwidth).bandwidth),
        simplex_(costs_for(pairs_)) {}

  std::optional<Shares> share() && {
    for (int link = 0; link < length(fabric_.links()); ++link) limit(link);
    for (int rank = 0; rank < fabric_.ranks(); ++rank) {
      std::vector<bool> others(fabric_.ranks(), true);
      others[rank] = false;
      widen(others);
    }
    // A count of the work, since a clock would make results differ.
    for (std::int64_t work_left = std::int64_t{1} << 32; simplex_.solve(work_left);) {
      Shares shares = fill_links();
      Rooms rooms;
      for (const double bandwidth : shares.bandwidths)
        rooms.push_back(std::llround(std::ceil(bandwidth / shares.rate * demand_.each)));
      const auto cut = find_narrow_cut(fabric_, demand_, {}, rooms);
      if (!cut) return shares;
      widen(*cut);
    }
    return std::nullopt;
  }

 private:
  void limit(int link) {
    std::vector<double> weights;
    for (const Fabric::Pair& pair : fabric_.pairs())
      weights.push_back(-static_cast<double>(std::ranges::count(pair.links, link)));
    weights.push_back(fabric_.links()[link].bandwidth / widest_);
    simplex_.require(weights, 0);
  }

  void widen(const std::vector<bool>& inside) {
    std::vector<double> weights;
    for (const Fabric::Pair& pair : fabric_.pairs())
      weights.push_back(inside[pair.from] && !inside[pair.to] ? 1 : 0);
    weights.push_back(0);
    const auto trees = std::ranges::count_if(demand_.roots, [&](int root) { return inside[root]; });
    simplex_.require(weights, static_cast<double>(trees));
  }

  /// The solution, with what it leaves of the links handed out too, which spares it many cuts.
  Shares fill_links() const {
    Shares shares{.bandwidths = simplex_.values()};
    shares.rate = widest_ / shares.bandwidths.back();
    shares.bandwidths.pop_back();
    std::vector<double> left;
    for (const Link& link : fabric_.links()) left.push_back(link.bandwidth);
    const auto take = [&](int pair, double bandwidth) {
      for (const int link : fabric_.pairs()[pair].links) left[link] -= bandwidth;
    };
    for (int pair = 0; pair < pairs_; ++pair) take(pair, shares.bandwidths[pair] *= shares.rate);
    for (int pair = 0; pair < pairs_; ++pair) {
      double more = widest_;
      for (const int link : fabric_.pairs()[pair].links) more = std::min(more, left[link]);
      if (more <= 0) continue;
      take(pair, more);
      shares.bandwidths[pair] += more;
    }
    return shares;
  }

  const Fabric& fabric_;
  Demand demand_;  // with each tree cut finely, for the search for cuts in whole numbers
  int pairs_;
  double widest_;
  Simplex simplex_;
};

}  // namespace

std::optional<Shares> share_links(const Fabric& fabric, const std::vector<int>& roots) {
  constexpr std::int64_t max_cells = 1 << 21;
  if (std::ssize(fabric.pairs()) * std::ssize(fabric.links()) > max_cells) return std::nullopt;
  return Sharer(fabric, roots).share();
}

}  // namespace tutti::synthesis
