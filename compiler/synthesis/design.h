// A collective's algorithm, before it is cut into slices and dealt out to channels.
#pragma once

#include <tutti/compiler/synthesis/forest.h>

#include <string>

namespace tutti::synthesis {

/// Each forest has a tree for each chunk of the larger buffer, with two exceptions. An alltoall has
/// a path for each chunk of each rank. An allreduce with no `up` has a tree for each rank's whole
/// input, and every rank reduces all of them.
struct Design {
  std::string method{};  ///< "packed trees".
  int chunks = 1;        ///< In each part.
  Forest up{};           ///< Reductions run against their edges, to the roots.
  Forest down{};         ///< Then sends run along theirs.

  /// Calls `visit` with the sender and the receiver of each transfer.
  template <class Visit>
  void for_each_transfer(Visit visit) const {
    for (const Tree& tree : up)
      for (const Edge& edge : tree.edges) visit(edge.to, edge.from);
    for (const Tree& tree : down)
      for (const Edge& edge : tree.edges) visit(edge.from, edge.to);
  }
};

}  // namespace tutti::synthesis
