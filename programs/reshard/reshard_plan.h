// Decides which rank sends which elements of a reshard. Each overlap (see overlap.h) is cut into
// pieces, so that replicas share the sending evenly, and so that the ranks that can reduce an
// overlap of a Partial source each reduce an equal share. The rank that reduces a piece is its
// owner.
#pragma once

#include <tutti/dsl/tensor/box_table.h>
#include <tutti/topologies/routes.h>

#include <vector>

namespace tutti {

/// One part of a rank's input or output. `part` indexes that buffer's boxes in the BoxTable.
struct RankPart {
  int rank = 0;
  int part = 0;
};

/// How one piece gets from the ranks that hold it to the ranks that need it.
struct PiecePlan {
  std::int64_t elements = 0;
  /// The inputs that are read, by ascending rank: contributions (see mesh_coordinates.h) if the
  /// piece is reduced, and otherwise replicas.
  std::vector<RankPart> sources{};
  /// Hops toward the owner. Each rank sends once, after all that it receives.
  std::vector<Hop> reductions{};
  /// Hops from the owner, or from the sources if the piece is not reduced.
  std::vector<Hop> sends{};
  std::vector<RankPart> destinations{};  ///< The outputs that get the value.
  /// The outputs of a Partial target that get the identity of the reduction instead.
  std::vector<RankPart> identity_outputs{};
};

struct ReshardPlan {
  BoxTable table;
  std::vector<PiecePlan> pieces{};
};

/// Plans every piece of the reshard. Throws a UsageError if a mesh has a rank that the topology
/// lacks, or if the reshard exceeds a limit in dsl/limits.h.
ReshardPlan plan_reshard(const Reshard& reshard, const Topology& topology);

}  // namespace tutti
