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

/// A cut that is updated one vertex at a time, and that remembers its sparsest state so far.
class IncrementalCut {
 public:
  explicit IncrementalCut(const Topology& topology)
      : ranks_(topology.ranks()), arcs_(topology.vertices()), inside_(topology.vertices()) {
    // Use integer bandwidths, so that a million updates accumulate no rounding error.
    for (const Link& link : topology.links()) {
      const std::int64_t bandwidth = std::llround(link.bandwidth * 1e6);
      arcs_[link.from].push_back({.other = link.to, .bandwidth = bandwidth, .is_outgoing = true});
      arcs_[link.to].push_back({.other = link.from, .bandwidth = bandwidth, .is_outgoing = false});
    }
  }

  const std::vector<bool>& best() const { return best_; }
  int arcs() const {
    return std::accumulate(arcs_.begin(), arcs_.end(), 1,
                           [](int sum, const auto& list) { return sum + length(list); });
  }

  /// Moves `vertex` to the other side of the cut.
  void flip(int vertex) {
    const int sign = inside_[vertex] != 0 ? -1 : 1;
    for (const Arc& arc : arcs_[vertex])
      if (arc.is_outgoing != (inside_[arc.other] != 0))
        out_ += arc.is_outgoing ? sign * arc.bandwidth : -sign * arc.bandwidth;
    inside_[vertex] = sign > 0 ? 1 : 0;
    ranks_inside_ += vertex < ranks_ ? sign : 0;
    if (ratio() < best_ratio_) {
      best_ratio_ = ratio();
      best_.assign(inside_.begin(), inside_.end());
    }
  }

  /// Moves the ranks into the cut in `order`, and then out again. After each move, an adjacent
  /// switch also changes sides if that makes the cut sparser.
  void sweep(const std::vector<int>& order) {
    for (int round = 0; round < 2; ++round)
      for (const int rank : order) {
        flip(rank);
        for (const Arc& arc : arcs_[rank])
          if (arc.other >= ranks_) try_flip(arc.other);
      }
  }

  /// Local search: moves single vertices of the best cut for as long as that improves it.
  void refine() {
    for (double before = none; before != best_ratio_;) {
      before = best_ratio_;
      const std::vector<bool> start = best_;
      for (int vertex = 0; vertex < length(start); ++vertex)
        if (start[vertex] != (inside_[vertex] != 0)) flip(vertex);
      for (int vertex = 0; vertex < length(start); ++vertex) try_flip(vertex);
    }
  }

  /// Returns each vertex's distance from `origin` in links, ignoring their direction.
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
    std::int64_t bandwidth;
    bool is_outgoing;
  };

  /// Returns the outgoing bandwidth per pair of ranks that the cut separates.
  double ratio() const {
    const int pairs = ranks_inside_ * (ranks_ - ranks_inside_);
    return pairs == 0 ? std::numeric_limits<double>::infinity() : static_cast<double>(out_) / pairs;
  }

  /// Moves `vertex` only if that lowers the ratio.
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
  IncrementalCut cut(topology);
  if (topology.vertices() <= max_enumerated) {
    // Enumerate every cut in Gray code order, which moves one vertex per step.
    for (unsigned gray = 1; gray < 1U << topology.vertices(); ++gray)
      cut.flip(std::countr_zero(gray));
    return cut.best();
  }

  std::vector<int> order;
  for (const std::vector<int>& node : topology.nodes())
    order.insert(order.end(), node.begin(), node.end());
  cut.sweep(order);

  // For a link, sweep the ranks in order of how much closer they are to one end than to the other.
  // Such a sweep finds half of a torus, or the ranks that only this link connects to the rest. The
  // work limit may not allow a sweep for every link, so start with the slowest links, which are the
  // most likely to be in the cut.
  std::vector<Link> links = topology.links();
  std::ranges::stable_sort(links, {}, &Link::bandwidth);
  const std::int64_t cost = cut.arcs() + std::int64_t{topology.ranks()} * topology.vertices();
  links.resize(std::min(std::ssize(links), (1 << 22) / cost));
  for (const Link& link : links) {
    const std::vector<int> dist_from = cut.distances(link.from);
    const std::vector<int> dist_to = cut.distances(link.to);
    std::ranges::stable_sort(order, {}, [&](int rank) {
      return std::pair(dist_from[rank] - dist_to[rank], dist_from[rank]);
    });
    cut.sweep(order);
  }
  cut.refine();
  return cut.best();
}

}  // namespace tutti
