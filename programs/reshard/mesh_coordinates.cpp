#include <tutti/dsl/support/index.h>
#include <tutti/dsl/tensor/partition.h>
#include <tutti/programs/reshard/mesh_coordinates.h>

namespace tutti {
namespace {

template <class Kind>
bool has_placement(const Layout& layout, int mesh_dim) {
  return std::holds_alternative<Kind>(layout.placements()[mesh_dim]);
}

}  // namespace

MeshCoordinates::MeshCoordinates(const Reshard& reshard, const Layout& layout)
    : ranks_(layout.mesh().ranks()), offsets_(reshard.end_rank(), {.shard_key = none}) {
  const Mesh& mesh = layout.mesh();
  const bool same_mesh = reshard.from().mesh() == reshard.to().mesh();
  const auto stays_partial = [&](int mesh_dim) {
    return same_mesh && has_placement<Partial>(reshard.from(), mesh_dim) &&
           has_placement<Partial>(reshard.to(), mesh_dim);
  };
  partial_groups_ = mesh_offsets(mesh, stays_partial);
  contributions_ = mesh_offsets(mesh, [&](int mesh_dim) {
    return has_placement<Partial>(layout, mesh_dim) && !stays_partial(mesh_dim);
  });
  replicas_ =
      mesh_offsets(mesh, [&](int mesh_dim) { return has_placement<Replicate>(layout, mesh_dim); });
  for (const int shard_key : mesh_offsets(mesh, [&](int mesh_dim) {
         return has_placement<Shard>(layout, mesh_dim) || stays_partial(mesh_dim);
       }))
    for (const int contribution : contributions_)
      for (const int replica : replicas_)
        offsets_[rank_at(shard_key + contribution + replica)] = {shard_key, replica};
}

}  // namespace tutti
