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

/// Tries every dimension of the tensor for each of the `open` shards. Of those that move least it
/// takes the most even, and of those the first.
Reshard choose_dimensions(const Layout& from, const Slice& slice, const Sizes& shape,
                          const Mesh& mesh, std::vector<Placement> placements,
                          const std::vector<int>& open) {
  constexpr int most_choices = 4096;
  const double choices = std::pow(length(shape), length(open));
  if (choices > most_choices)
    throw UsageError(
        fmt::format("there are more than the limit of {} ways to shard the result", most_choices),
        "give its placements");
  const auto reshard_for = [&](int choice) {
    for (auto along = open.rbegin(); along != open.rend(); ++along, choice /= length(shape))
      placements[*along] = Shard{.dim = choice % length(shape)};
    return Reshard(from, slice, Layout(shape, mesh, placements));
  };
  int best = 0;
  std::pair<double, std::int64_t> least{unaffordable, 0};
  for (int choice = 0; choice < choices && choices > 1; ++choice) {
    const Reshard reshard = reshard_for(choice);
    const std::pair cost{count_moved(reshard, least.first), reshard.to().most_local_elements()};
    if (cost < least) std::tie(best, least) = std::pair(choice, cost);
  }
  return reshard_for(best);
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
                    counted(length(mesh.shape()), "dimension"), to_string(from.placements())),
        "give the new placements too");

  std::vector<Placement> placements = from.placements();
  std::vector<int> open;
  for (int along = 0; along < length(placements); ++along) {
    auto* shard = std::get_if<Shard>(&placements[along]);
    if (shard == nullptr) continue;
    const std::optional<int> kept = slice.picks()[shard->dim].result_dim;
    if (shape.empty()) {
      placements[along] = Replicate{};
    } else if (!kept || shape != slice.shape()) {
      open.push_back(along);
    } else {
      if (!slice.keeps(shard->dim) || mesh.shape() != from.mesh().shape()) shard->sizes.clear();
      shard->dim = *kept;
    }
  }
  // Given sizes hold only while no other shard comes to cut their dimension.
  for (Placement& placement : placements)
    if (auto* shard = std::get_if<Shard>(&placement); shard != nullptr && !open.empty())
      shard->sizes.clear();
  return choose_dimensions(from, slice, shape, mesh, std::move(placements), open);
}

}  // namespace tutti
