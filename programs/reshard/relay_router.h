// Routes a tree of transfers over a topology, and adds relays where two ranks have no link.
#pragma once

#include <tutti/topologies/routes.h>

#include <cstdint>
#include <span>
#include <tuple>
#include <vector>

namespace tutti {

class RelayRouter {
 public:
  /// The direction in which data moves. Hops always point away from the roots, so with `to_roots` a
  /// hop needs a link in the opposite direction.
  enum class Direction : std::uint8_t { from_roots, to_roots };

  RelayRouter(const Topology& topology, Direction direction);

  /// Returns hops over existing links that lead from `roots` to every rank that `requested`
  /// reaches. In both lists, each hop starts at a root or at the end of an earlier hop. If every
  /// requested hop has a link, the result is `requested`. Otherwise the missing ranks are connected
  /// one at a time, each by the path with the fewest crossings between nodes, and then the fewest
  /// relays that do not need the data. `elements` is the size of the data, for load balancing.
  /// Throws a ProgramError if a rank is unreachable.
  std::vector<Hop> route(std::span<const int> roots, std::vector<Hop> requested,
                         std::int64_t elements);

 private:
  /// The cost of a path from the tree, compared in order: node crossings, relays that do not need
  /// the data, hops from a root, and the load of the last sender.
  using Cost = std::tuple<int, int, int, std::int64_t>;

  struct Vertex {
    std::int64_t epoch = 0;  // the other fields are valid only if this equals `epoch_`
    bool in_tree = false;
    bool is_goal = false;  // whether a requested hop ends at this rank
    int depth = 0;
    int parent = 0;
    Cost cost{INT32_MAX, 0, 0, 0};
  };

  bool linked(int parent, int child) const;
  const std::vector<int>& neighbors_of(int rank);
  Vertex& vertex(int rank);
  std::vector<Hop> search(std::span<const int> roots, const std::vector<Hop>& requested);
  void relax_neighbors(int rank);
  int next_goal();

  const Topology& topology_;
  Direction direction_;
  std::vector<std::vector<int>> neighbors_;  // indexed by rank, and filled on first use
  std::vector<std::int64_t> loads_;  // indexed by rank: elements on the hops that start there
  std::vector<Vertex> vertices_;
  std::vector<std::pair<Cost, int>> heap_;  // cost and rank, the cheapest on top
  std::int64_t epoch_ = 0;  // counts searches, so that `vertices_` need not be cleared
};

}  // namespace tutti
