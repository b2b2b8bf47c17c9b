// Fills in the target layout, where the caller gives only what changes.
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/support/text.h>
#include <tutti/programs/reshard/cut.h>
#include <tutti/programs/reshard/reshard.h>
#include <tutti/programs/reshard/roles.h>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace tutti {
namespace {

constexpr double unaffordable = HUGE_VAL;

/// The elements that ranks need and lack. It gives up beyond `most`, or the limit of cells.
double count_moved(const Reshard& reshard, double most) {
  if (reshard.to().elements() == 0) return 0;
  const Roles holders(reshard, reshard.from());
  const Roles needers(reshard, reshard.to());
  double moved = 0;
  std::int64_t boxes = 0;
  const auto count = [&](const Cell& cell) {
    for (const int replica : needers.replicas())
      if (holders.group_of(needers.rank_at(cell.to_shard + replica)) != cell.from_shard)
        moved += static_cast<double>(cell.places.elements());
    boxes += std::max<std::int64_t>(length(needers.replicas()), limits::boxes / limits::cells);
    return moved <= most && boxes <= limits::boxes;
  };
  const Side to(reshard.to(), Slice(reshard.to().shape()));
  return for_each_cell(Side(reshard.from(), reshard.slice()), to, count) ? moved : unaffordable;
}

/// The shard of `shape` that takes what `shard` took of dimension `dim`, before a reshape from
/// `old`.
std::optional<Shard> follow_reshape(Shard shard, const Sizes& old, int dim, const Sizes& shape) {
  constexpr std::int64_t max_splits = 1024;  // each is a cell
  if (count_elements(shape) == 0) return std::nullopt;
  std::int64_t before = count_elements(std::span(old).first(dim));
  for (shard.dim = 0; shard.dim < length(shape) && before >= shape[shard.dim]; ++shard.dim) {
    if (before % shape[shard.dim] != 0) return std::nullopt;
    before /= shape[shard.dim];
  }
  if (shard.dim == length(shape) || before > max_splits / shard.split_factor) return std::nullopt;
  shard.split_factor *= before;
  for (std::int64_t& size : shard.sizes) size *= shape[shard.dim] / old[dim];
  return shard;
}

/// What a placement may become. The plainest come first.
std::vector<Placement> candidates_for(const Placement& placement, int ranks, const Slice& slice,
                                      const Sizes& shape) {
  if (!std::holds_alternative<Shard>(placement)) return {placement};
  if (shape.empty()) return {Replicate{}};
  Shard shard = std::get<Shard>(placement);
  const std::optional<int> dim = slice.picks()[shard.dim].result_dim;
  if (!slice.keeps(shard.dim) || length(shard.sizes) != ranks) shard.sizes.clear();
  if (dim && shape == slice.shape()) {
    shard.dim = *dim;
    // A shard whose own dimension is gone may come to cut this one first.
    const bool drops = !std::ranges::all_of(
        slice.picks(), [](const Slice::Pick& pick) { return pick.result_dim.has_value(); });
    if (shard.sizes.empty() || !drops) return {shard};
    return {shard, Shard{*dim}};
  }

  std::vector<Placement> candidates;
  for (int other = 0; other < length(shape); ++other) candidates.emplace_back(Shard{other});
  if (const auto followed = dim ? follow_reshape(shard, slice.shape(), *dim, shape) : std::nullopt;
      followed && *followed != Shard{followed->dim})
    candidates.emplace_back(*followed);
  return candidates;
}

/// Of the choices that move least it takes the most even, and of those the first.
Reshard choose_least(const Layout& from, const Slice& slice, const Sizes& shape, const Mesh& mesh,
                     const std::vector<std::vector<Placement>>& candidates) {
  constexpr int max_choices = 4096;
  int choices = 1;
  for (const std::vector<Placement>& some : candidates)
    if (choices *= length(some); choices > max_choices)
      throw UsageError(
          fmt::format("there are more than the limit of {} ways to shard the result", max_choices),
          "give its placements");
  const auto reshard_for = [&](int choice) {
    std::vector<Placement> placements(candidates.size());
    for (int along = length(candidates) - 1; along >= 0; choice /= length(candidates[along--]))
      placements[along] = candidates[along][choice % length(candidates[along])];
    return Reshard(from, slice, Layout(shape, mesh, placements));
  };

  std::optional<int> best;
  std::pair<double, std::int64_t> least{unaffordable, 0};
  for (int choice = 0; choice < choices && choices > 1; ++choice) try {
      const Reshard reshard = reshard_for(choice);
      const std::pair cost{count_moved(reshard, least.first), reshard.to().max_local_elements()};
      if (!best || cost < least) std::tie(best, least) = std::pair(choice, cost);
    } catch (const UsageError&) {
      continue;  // its sizes do not add up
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
  for (int along = 0; along < length(mesh.shape()); ++along)
    candidates.push_back(
        candidates_for(from.placements()[along], mesh.shape()[along], slice, shape));
  return choose_least(from, slice, shape, mesh, candidates);
}

}  // namespace tutti
