#include <tutti/dsl/support/index.h>
#include <tutti/topologies/sparsest_cut.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <utility>

namespace tutti {
namespace {

/// A cut that is updated one vertex at a time, and that remembers its sparsest state so far.
class IncrementalCut {
 public:
  explicit IncrementalCut(const Topology& topology)
      : ranks_(topology.ranks()),
        arcs_(topology.vertices()),
        inside_(topology.vertices()),
        gains_(topology.vertices()),
        best_(topology.vertices()),
        has_moved_(topology.vertices()) {
    // Use integer bandwidths, so that a million updates accumulate no rounding error.
    for (const Link& link : topology.links()) {
      const std::int64_t bandwidth = std::llround(link.bandwidth * 1e6);
      arcs_[link.from].push_back({.other = link.to, .bandwidth = bandwidth});
      arcs_[link.to].push_back({.other = link.from, .bandwidth = bandwidth});
      gains_[link.from] += bandwidth;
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
    totals_ = totals_after_flip(vertex);
    for (const Arc& arc : arcs_[vertex]) gains_[arc.other] -= sign * arc.bandwidth;
    inside_[vertex] = sign > 0 ? 1 : 0;
    if (std::exchange(has_moved_[vertex], 1) == 0) moved_.push_back(vertex);
    if (ratio(totals_) >= best_ratio_) return;
    best_ratio_ = ratio(totals_);
    for (const int moved : moved_) {
      best_[moved] = inside_[moved] != 0;
      has_moved_[moved] = 0;
    }
    moved_.clear();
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
  };

  struct Totals {
    int ranks_inside = 0;
    std::int64_t outgoing = 0;
  };

  Totals totals_after_flip(int vertex) const {
    const int sign = inside_[vertex] != 0 ? -1 : 1;
    return {totals_.ranks_inside + (vertex < ranks_ ? sign : 0),
            totals_.outgoing + sign * gains_[vertex]};
  }

  /// Returns the outgoing bandwidth per pair of ranks that a cut separates.
  double ratio(const Totals& cut) const {
    const int pairs = cut.ranks_inside * (ranks_ - cut.ranks_inside);
    return pairs == 0 ? std::numeric_limits<double>::infinity()
                      : static_cast<double>(cut.outgoing) / pairs;
  }

  /// Moves `vertex` only if that lowers the ratio.
  void try_flip(int vertex) {
    if (ratio(totals_after_flip(vertex)) < ratio(totals_)) flip(vertex);
  }

  int ranks_;
  std::vector<std::vector<Arc>> arcs_;  // the links of each vertex, in both directions
  std::vector<char> inside_;
  /// Indexed by vertex: how much more bandwidth leaves the cut with the vertex than without it.
  std::vector<std::int64_t> gains_;
  Totals totals_;
  std::vector<bool> best_;
  // The vertices that have moved since the cut was `best_`, as flags and as a list.
  std::vector<char> has_moved_;
  std::vector<int> moved_;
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
