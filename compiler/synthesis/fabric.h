// A topology as a schedule sees it: the pairs of ranks that can talk, and the links that each
// pair's route takes. A link that is on no route is not in it.
#pragma once

#include <tutti/dsl/support/numbering.h>
#include <tutti/topologies/routes.h>

#include <span>
#include <vector>

namespace tutti::synthesis {

class Fabric {
 public:
  struct Pair {
    int from = 0;
    int to = 0;
    std::vector<int> links{};
    double bandwidth = 0;  ///< Of the narrowest.
    double latency = 0;    ///< Of a hop, under LL.
    LinkKind kind = LinkKind::nvlink;

    bool is_direct() const { return links.size() == 1; }
  };

  explicit Fabric(const Topology& topology);

  /// With every route backwards. A reduction runs against the trees that are found there.
  Fabric reversed() const;

  /// With at most `peers` pairs for each port of a switch, and as many direct ones for each rank,
  /// beside those that hold the ranks together.
  Fabric thinned(int peers) const;

  /// With no switches, and a link of its own for each pair. A bandwidth may be 0.
  Fabric unshared(std::span<const double> bandwidths) const;

  int ranks() const { return ranks_; }
  std::vector<int> all_ranks() const;
  int vertices() const { return vertices_; }
  const std::vector<Link>& links() const { return links_; }

  /// In turns, in each of which every rank of a regular cluster sends once and receives once. The
  /// first are along the rails: between the ranks in the same seat of their nodes.
  const std::vector<Pair>& pairs() const { return pairs_; }

  /// `none` if there is no such pair.
  int pair(int from, int to) const { return numbers_[from * ranks_ + to]; }
  std::span<const int> pairs_from(int rank) const { return pairs_from_[rank]; }

 private:
  Fabric(int ranks, int vertices) : ranks_(ranks), vertices_(vertices) {}

  void add(Pair pair, std::span<const Link> route);
  std::vector<Link> route_of(const Pair& pair) const;
  void keep_spanning_pairs(bool outward, std::vector<bool>& kept) const;

  int ranks_;
  int vertices_;
  std::vector<Link> links_;
  Numbering link_numbers_;
  std::vector<Pair> pairs_;
  std::vector<int> numbers_ = std::vector(ranks_ * ranks_, none);
  std::vector<std::vector<int>> pairs_from_ = std::vector<std::vector<int>>(ranks_);
};

}  // namespace tutti::synthesis
