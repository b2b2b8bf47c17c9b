#pragma once

#include <tutti/topologies/routes.h>

#include <cstdint>
#include <span>
#include <tuple>
#include <vector>

namespace tutti {

/// Mends trees of hops where a topology lacks their links.
class Router {
 public:
  enum class Flow : std::uint8_t { from_roots, to_roots };

  Router(const Topology& topology, Flow flow);

  /// Hops over real links from `roots` to every rank that `requested` reach. In both lists, each
  /// hop starts at a root or where an earlier one ends. A detour crosses between nodes as seldom as
  /// it can, and then passes the fewest ranks that have no use for the data.
  std::vector<Hop> route(std::span<const int> roots, std::vector<Hop> requested,
                         std::int64_t elements);

 private:
  /// Of a path from the tree: crossings, idle relays, hops from a root, and its last sender's load.
  using Cost = std::tuple<int, int, int, std::int64_t>;

  struct Vertex {
    std::int64_t search = 0;  // the rest holds only during that one
    bool in_tree = false;
    bool is_goal = false;
    int depth = 0;
    int parent = 0;
    Cost cost{INT32_MAX, 0, 0, 0};
  };

  bool linked(int parent, int child) const;
  const std::vector<int>& children_of(int rank);
  Vertex& vertex(int rank);
  std::vector<Hop> search(std::span<const int> roots, const std::vector<Hop>& requested);
  void offer_children(int rank);
  int next_goal();

  const Topology& topology_;
  Flow flow_;
  std::vector<std::vector<int>> children_;  // found when first needed
  std::vector<std::int64_t> loads_;
  std::vector<Vertex> vertices_;
  std::vector<std::pair<Cost, int>> open_;  // a heap
  std::int64_t search_ = 0;
};

}  // namespace tutti
