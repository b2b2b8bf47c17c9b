#include <tutti/dsl/support/index.h>
#include <tutti/dsl/tensor/partition.h>
#include <tutti/programs/reshard/roles.h>

namespace tutti {
namespace {

template <class Kind>
bool is(const Layout& layout, int along) {
  return std::holds_alternative<Kind>(layout.placements()[along]);
}

}  // namespace

Roles::Roles(const Reshard& reshard, const Layout& end)
    : ranks_(end.mesh().ranks()), seats_(reshard.end_rank(), {.group = none}) {
  const Mesh& mesh = end.mesh();
  const bool has_one_mesh = reshard.from().mesh() == reshard.to().mesh();
  const auto is_lane = [&](int along) {
    return has_one_mesh && is<Partial>(reshard.from(), along) && is<Partial>(reshard.to(), along);
  };
  lanes_ = mesh_offsets(mesh, is_lane);
  copies_ =
      mesh_offsets(mesh, [&](int along) { return is<Partial>(end, along) && !is_lane(along); });
  replicas_ = mesh_offsets(mesh, [&](int along) { return is<Replicate>(end, along); });
  for (const int group :
       mesh_offsets(mesh, [&](int along) { return is<Shard>(end, along) || is_lane(along); }))
    for (const int copy : copies_)
      for (const int replica : replicas_)
        seats_[rank_at(group + copy + replica)] = {group, replica};
}

}  // namespace tutti
