#include <tutti/dsl/support/index.h>
#include <tutti/topologies/sparsest_cut.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>

namespace tutti {
namespace {

/// A cut that changes by one vertex at a time, and remembers the sparsest that it has been.
class MovingCut {
 public:
  explicit MovingCut(const Topology& topology)
      : ranks_(topology.ranks()), arcs_(topology.vertices()), inside_(topology.vertices()) {
    // Whole numbers, so that a million moves add up to no error.
    for (const Link& link : topology.links()) {
      const std::int64_t width = std::llround(link.bandwidth * 1e6);
      arcs_[link.from].push_back({.other = link.to, .width = width, .leaves = true});
      arcs_[link.to].push_back({.other = link.from, .width = width, .leaves = false});
    }
  }

  const std::vector<bool>& best() const { return best_; }
  int arcs() const {
    return std::accumulate(arcs_.begin(), arcs_.end(), 1,
                           [](int sum, const auto& list) { return sum + length(list); });
  }

  void flip(int vertex) {
    const int sign = inside_[vertex] != 0 ? -1 : 1;
    for (const Arc& arc : arcs_[vertex])
      if (arc.leaves != (inside_[arc.other] != 0))
        out_ += arc.leaves ? sign * arc.width : -sign * arc.width;
    inside_[vertex] = sign > 0 ? 1 : 0;
    ranks_inside_ += vertex < ranks_ ? sign : 0;
    if (ratio() < best_ratio_) {
      best_ratio_ = ratio();
      best_.assign(inside_.begin(), inside_.end());
    }
  }

  /// Takes the ranks in, in this order, and then out again. Each switch goes where it costs least.
  void sweep(const std::vector<int>& order) {
    for (int turn = 0; turn < 2; ++turn)
      for (const int rank : order) {
        flip(rank);
        for (const Arc& arc : arcs_[rank])
          if (arc.other >= ranks_) try_flip(arc.other);
      }
  }

  /// Moves single vertices of the best cut, while that makes it better.
  void polish() {
    for (double before = none; before != best_ratio_;) {
      before = best_ratio_;
      const std::vector<bool> start = best_;
      for (int vertex = 0; vertex < length(start); ++vertex)
        if (start[vertex] != (inside_[vertex] != 0)) flip(vertex);
      for (int vertex = 0; vertex < length(start); ++vertex) try_flip(vertex);
    }
  }

  /// By vertex: the links on its shortest way to `origin`, in either direction.
  std::vector<int> distances(int origin) const {
    std::vector<int> result(arcs_.size(), none);
    result[origin] = 0;
    std::vector<int> reached{origin};
    for (std::size_t i = 0; i < reached.size(); ++i)
      for (const Arc& arc : arcs_[reached[i]])
        if (result[arc.other] == none) {
          result[arc.other] = result[reached[i]] + 1;
          reached.push_back(arc.other);
        }
    return result;
  }

 private:
  struct Arc {
    int other;
    std::int64_t width;
    bool leaves;
  };

  double ratio() const {
    const int pairs = ranks_inside_ * (ranks_ - ranks_inside_);
    return pairs == 0 ? std::numeric_limits<double>::infinity() : static_cast<double>(out_) / pairs;
  }

  void try_flip(int vertex) {
    const double before = ratio();
    flip(vertex);
    if (ratio() >= before) flip(vertex);
  }

  int ranks_;
  std::vector<std::vector<Arc>> arcs_;
  std::vector<char> inside_;
  int ranks_inside_ = 0;
  std::int64_t out_ = 0;
  std::vector<bool> best_;
  double best_ratio_ = std::numeric_limits<double>::infinity();
};

}  // namespace

std::vector<bool> find_sparsest_cut(const Topology& topology) {
  constexpr int max_enumerated = 20;
  MovingCut cut(topology);
  if (topology.vertices() <= max_enumerated) {
    for (unsigned gray = 1; gray < 1U << topology.vertices(); ++gray)
      cut.flip(std::countr_zero(gray));
    return cut.best();
  }

  std::vector<int> order;
  for (const std::vector<int>& node : topology.nodes())
    order.insert(order.end(), node.begin(), node.end());
  cut.sweep(order);

  // The ranks that are nearer to one end of a link than to the other are half of a torus, or all
  // that lies behind a bridge. The narrowest links are the likeliest to be in the cut.
  std::vector<Link> links = topology.links();
  std::ranges::stable_sort(links, {}, &Link::bandwidth);
  const std::int64_t cost = cut.arcs() + std::int64_t{topology.ranks()} * topology.vertices();
  links.resize(std::min(std::ssize(links), (1 << 22) / cost));
  for (const Link& link : links) {
    const std::vector<int> near = cut.distances(link.from);
    const std::vector<int> far = cut.distances(link.to);
    std::ranges::stable_sort(
        order, {}, [&](int rank) { return std::pair(near[rank] - far[rank], near[rank]); });
    cut.sweep(order);
  }
  cut.polish();
  return cut.best();
}

}  // namespace tutti
