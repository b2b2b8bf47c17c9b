// Resharding: builds the program that moves a tensor from any layout to any other, optionally
// slicing and reshaping it on the way. docs/reshard.md has the rules and the limits.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/program.h>
#include <tutti/dsl/tensor/reshard.h>
#include <tutti/topologies/topology.h>

#include <optional>
#include <string>
#include <vector>

namespace tutti {

/// How the target of a reshard differs from its source. The slice is applied before the reshape.
struct ReshardChanges {
  /// The target's placements. If unset, each mesh dimension that shards the source also shards the
  /// target: along the same tensor dimension if the slice keeps that dimension and no reshape
  /// changes the shape. Otherwise a few placements are tried, and the one that moves the fewest
  /// elements is used.
  std::optional<std::vector<Placement>> placements{};
  std::optional<Mesh> mesh{};          ///< The target's mesh. If unset, the source's.
  std::optional<std::string> slice{};  ///< In Python's notation, such as "...,:4".
  /// The new shape. As in `resolve_reshape`, one -1 is inferred, and 0 keeps a dimension's size.
  std::optional<Sizes> reshape{};
};

/// Returns the reshard that applies `changes` to a tensor in the layout `from`. Throws a UsageError
/// if the changes are invalid.
TUTTI_API Reshard make_reshard(const Layout& from, const ReshardChanges& changes);

/// Returns a program that performs the reshard on `topology`. Without Partial placements, a rank
/// receives only the elements that it needs and does not hold, plus any that it relays. With them,
/// each element is reduced once. Throws a UsageError if the reshard exceeds a limit, and a
/// ProgramError if the topology has no path between two ranks that must exchange data.
TUTTI_API Program reshard_program(const Reshard& reshard, const Topology& topology);

}  // namespace tutti
