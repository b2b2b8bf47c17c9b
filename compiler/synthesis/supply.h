// A flow that shows how the trees which have not reached a rank still can. Each tree supplies one
// unit, at any rank that it has reached, and the units share the room that is left on the arcs.
#pragma once

#include <tutti/compiler/synthesis/tree_set.h>

#include <vector>

namespace tutti::synthesis {

/// A forest in the making, on the pairs that have room.
struct Growth {
  struct Arc {
    int from = 0;
    int to = 0;
    int room = 0;
  };

  int trees = 0;
  std::vector<Arc> arcs{};
  std::vector<std::vector<int>> arcs_into{};  ///< By rank; likewise below.
  std::vector<std::vector<int>> arcs_from{};
  std::vector<TreeSet> reached{};
};

class Supply {
 public:
  explicit Supply(const Growth& growth);

  /// Starts again, with no flow.
  void aim_at(int sink);

  /// Sends the tree's unit over an arc into the sink.
  void feed(int tree, int arc);

  /// Adds to the flow until every tree is in it, and says whether that could be done. It may give a
  /// tree another supplier.
  bool complete();

  /// `none` for a tree that is not in the flow.
  int supplier(int tree) const { return suppliers_[tree]; }

  /// Takes one unit off the arc, if it has any left.
  bool take_unit_of(int arc) { return flows_[arc]-- > 0; }

 private:
  bool measure_levels();
  int draw(int rank, int wanted);

  const Growth& growth_;
  int sink_ = 0;
  int missing_ = 0;
  TreeSet settled_;  // those that have reached the sink, or have a supplier
  std::vector<int> suppliers_;
  std::vector<int> flows_;
  std::vector<int> levels_;  // by rank: how far it is from the sink
  std::vector<int> measured_;
  bool moves_trees_ = false;  // whether a rank may take over a tree that another supplies
};

}  // namespace tutti::synthesis
