// The maximum flow that tree packing uses to test whether a partial forest can still reach one
// rank, the sink. Each tree that lacks the sink supplies one unit of flow, at any rank that it has
// reached. The units share the remaining capacity of the arcs. The test passes if all units arrive.
#pragma once

#include <tutti/compiler/synthesis/tree_set.h>

#include <vector>

namespace tutti::synthesis {

/// The state of tree packing. An arc is a pair of ranks with a nonzero initial capacity.
struct PartialForest {
  struct Arc {
    int from = 0;
    int to = 0;
    int capacity = 0;  ///< Not yet used by any tree.
  };

  int trees = 0;
  std::vector<Arc> arcs{};
  std::vector<std::vector<int>> arcs_into{};  ///< Indexed by rank.
  std::vector<std::vector<int>> arcs_from{};  ///< Indexed by rank.
  std::vector<TreeSet> reached{};             ///< Indexed by rank: the trees that contain it.
};

class TreeFlow {
 public:
  explicit TreeFlow(const PartialForest& partial);

  /// Clears the flow, and sets the sink.
  void reset(int sink);

  /// Sends the tree's unit over `arc`, which must lead from a rank of the tree to the sink.
  void push_direct(int tree, int arc);

  /// Augments the flow to a maximum, and returns true if every tree's unit reaches the sink. It may
  /// change the suppliers that push_direct chose.
  bool augment_to_full();

  /// Returns the rank at which the tree's unit enters the flow, or `none`.
  int supplier(int tree) const { return suppliers_[tree]; }

  /// Removes one unit of flow from the arc. Returns false if the arc had none left.
  bool take_unit(int arc) { return flows_[arc]-- > 0; }

 private:
  bool build_level_graph();
  int pull_flow(int rank, int wanted);

  const PartialForest& partial_;
  int sink_ = 0;
  int missing_ = 0;             // trees whose unit has not reached the sink
  TreeSet satisfied_;           // trees that contain the sink, or have a supplier
  std::vector<int> suppliers_;  // indexed by tree
  std::vector<int> flows_;      // indexed by arc
  std::vector<int> levels_;     // indexed by rank: residual distance to the sink
  std::vector<int> bfs_queue_;
  bool may_change_suppliers_ = false;  // lets a rank take over a tree that another supplies
};

}  // namespace tutti::synthesis
