// Any layout to any other, as a program.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/program.h>
#include <tutti/dsl/tensor/reshard.h>
#include <tutti/topologies/topology.h>

#include <optional>
#include <string>
#include <vector>

namespace tutti {

/// What is to be different about a tensor. The slice comes before the reshape.
struct ReshardChanges {
  /// Unset, each mesh dimension that shards goes on sharding: the same dimension of the tensor
  /// where that is still there, and otherwise in the way that moves least.
  std::optional<std::vector<Placement>> placements{};
  std::optional<Mesh> mesh{};
  std::optional<std::string> slice{};  ///< In Python's notation.
  std::optional<Sizes> reshape{};      ///< As `resolve_reshape` takes it.
};

/// Throws a UsageError that names the fault.
TUTTI_API Reshard make_reshard(const Layout& from, const ReshardChanges& changes);

/// Without Partial, a rank receives just what it needs and lacks, unless it must relay. With it,
/// each element is reduced once. Throws a UsageError past one of the limits.
TUTTI_API Program reshard_program(const Reshard& reshard, const Topology& topology);

}  // namespace tutti
