// Infers the target layout of a reshard when the caller gives only what changes.
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/support/text.h>
#include <tutti/dsl/tensor/partition.h>
#include <tutti/programs/reshard/mesh_coordinates.h>
#include <tutti/programs/reshard/overlap.h>
#include <tutti/programs/reshard/reshard.h>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

namespace tutti {
namespace {

constexpr double too_costly = HUGE_VAL;

/// Returns the number of elements that ranks need and do not hold, summed over the ranks. Along a
/// Partial mesh dimension, only the ranks at coordinate 0 count. Returns `too_costly` as soon as
/// that exceeds `max_moved`, or the overlaps or boxes exceed their limit.
double count_moved_elements(const Reshard& reshard, double max_moved) {
  if (reshard.to().elements() == 0) return 0;
  const MeshCoordinates source_mesh(reshard, reshard.from());
  const MeshCoordinates target_mesh(reshard, reshard.to());
  double moved = 0;
  std::int64_t boxes = 0;
  const auto count = [&](const Overlap& overlap) {
    for (const int replica : target_mesh.replicas())
      if (source_mesh.shard_key_of(target_mesh.rank_at(overlap.to_shard + replica)) !=
          overlap.from_shard)
        moved += static_cast<double>(overlap.flat_indices.elements());
    boxes +=
        std::max<std::int64_t>(length(target_mesh.replicas()), limits::boxes / limits::overlaps);
    return moved <= max_moved && boxes <= limits::boxes;
  };
  const IndexMap to(reshard.to(), Slice(reshard.to().shape()));
  return for_each_overlap(IndexMap(reshard.from(), reshard.slice()), to, count) ? moved
                                                                                : too_costly;
}

/// Returns the placement that selects, after a reshape from `old_shape` to `shape`, the elements
/// that `shard` selected along dimension `dim`. Returns nullopt if it finds none. For example, S(1)
/// of a 4x8 tensor becomes SS(0,4) when the tensor is flattened.
std::optional<Shard> follow_reshape(Shard shard, const Sizes& old_shape, int dim,
                                    const Sizes& shape) {
  constexpr std::int64_t max_splits = 1024;  // each split adds an overlap
  if (count_elements(shape) == 0) return std::nullopt;
  std::int64_t before = count_elements(std::span(old_shape).first(dim));
  for (shard.dim = 0; shard.dim < length(shape) && before >= shape[shard.dim]; ++shard.dim) {
    if (before % shape[shard.dim] != 0) return std::nullopt;
    before /= shape[shard.dim];
  }
  if (shard.dim == length(shape) || before > max_splits / shard.split_factor) return std::nullopt;
  shard.split_factor *= before;
  for (std::int64_t& size : shard.sizes) size *= shape[shard.dim] / old_shape[dim];
  return shard;
}

/// Returns the placements that `placement` may become in the result, the simplest first. `ranks` is
/// the size of its mesh dimension.
std::vector<Placement> candidate_placements(const Placement& placement, int ranks,
                                            const Slice& slice, const Sizes& shape) {
  if (!std::holds_alternative<Shard>(placement)) return {placement};
  if (shape.empty()) return {Replicate{}};
  Shard shard = std::get<Shard>(placement);
  const std::optional<int> dim = slice.picks()[shard.dim].result_dim;
  if (!slice.keeps(shard.dim) || length(shard.sizes) != ranks) shard.sizes.clear();
  if (dim && shape == slice.shape()) {
    shard.dim = *dim;
    // If the tensor slice drops a dimension, the mesh dimension that sharded it may now split this
    // one first. The explicit shard sizes would then not add up, so also offer an even split.
    const bool drops_dimension = !std::ranges::all_of(
        slice.picks(), [](const Slice::Pick& pick) { return pick.result_dim.has_value(); });
    if (shard.sizes.empty() || !drops_dimension) return {shard};
    return {shard, Shard{*dim}};
  }

  std::vector<Placement> candidates;
  for (int other = 0; other < length(shape); ++other) candidates.emplace_back(Shard{other});
  if (const auto followed = dim ? follow_reshape(shard, slice.shape(), *dim, shape) : std::nullopt;
      followed && *followed != Shard{followed->dim})
    candidates.emplace_back(*followed);
  return candidates;
}

/// Tries every combination of one candidate per mesh dimension, and returns the reshard that moves
/// the fewest elements, among those that leave no rank empty if there are any. Ties go to the
/// target whose largest local tensor is smallest, and then to the earlier candidates.
Reshard choose_cheapest_target(const Layout& from, const Slice& slice, const Sizes& shape,
                               const Mesh& mesh,
                               const std::vector<std::vector<Placement>>& candidates) {
  constexpr int max_choices = 4096;
  int choices = 1;
  for (const std::vector<Placement>& options : candidates)
    if (choices *= length(options); choices > max_choices)
      throw UsageError(
          fmt::format("there are more than the limit of {} ways to shard the result", max_choices),
          "give the target placements explicitly");
  const auto reshard_for = [&](int choice) {
    std::vector<Placement> placements(candidates.size());
    for (int mesh_dim = length(candidates) - 1; mesh_dim >= 0;
         choice /= length(candidates[mesh_dim--]))
      placements[mesh_dim] = candidates[mesh_dim][choice % length(candidates[mesh_dim])];
    return Reshard(from, slice, Layout(shape, mesh, placements));
  };

  std::optional<int> best;
  std::tuple<bool, double, std::int64_t> best_cost{true, too_costly, 0};
  for (int choice = 0; choice < choices && choices > 1; ++choice) try {
      const Reshard reshard = reshard_for(choice);
      const bool empties_a_rank = has_empty_shard(reshard.to());
      const double moved = count_moved_elements(
          reshard,
          !empties_a_rank && std::get<bool>(best_cost) ? too_costly : std::get<double>(best_cost));
      const std::tuple cost{empties_a_rank || moved == too_costly, moved,
                            reshard.to().max_local_elements()};
      if (!best || cost < best_cost) std::tie(best, best_cost) = std::pair(choice, cost);
    } catch (const UsageError&) {
      continue;  // the explicit shard sizes do not add up
    }
  return reshard_for(best.value_or(0));
}

}  // namespace

Reshard make_reshard(const Layout& from, const ReshardChanges& changes) {
  const Slice slice(from.shape(), changes.slice.value_or("..."));
  const Sizes shape =
      changes.reshape ? resolve_reshape(slice.shape(), *changes.reshape) : slice.shape();
  const Mesh& mesh = changes.mesh ? *changes.mesh : from.mesh();
  if (changes.placements) return {from, slice, Layout(shape, mesh, *changes.placements)};
  if (mesh.shape().size() != from.mesh().shape().size())
    throw UsageError(
        fmt::format("the new mesh has {}, so it cannot keep the placements {}",
                    pluralize(length(mesh.shape()), "dimension"), to_string(from.placements())),
        "give the new placements too");

  std::vector<std::vector<Placement>> candidates;
  for (int mesh_dim = 0; mesh_dim < length(mesh.shape()); ++mesh_dim)
    candidates.push_back(
        candidate_placements(from.placements()[mesh_dim], mesh.shape()[mesh_dim], slice, shape));
  return choose_cheapest_target(from, slice, shape, mesh, candidates);
}

}  // namespace tutti
