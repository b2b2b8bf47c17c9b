#include <tutti/dsl/support/index.h>
#include <tutti/dsl/tensor/partition.h>

#include <algorithm>
#include <utility>

namespace tutti {
namespace {

/// Returns the mesh offsets of the shards of tensor dimension `dim`.
std::vector<int> shard_offsets(const Layout& layout, int dim) {
  return mesh_offsets(layout.mesh(), [&](int mesh_dim) {
    const auto* shard = std::get_if<Shard>(&layout.placements()[mesh_dim]);
    return shard != nullptr && shard->dim == dim;
  });
}

}  // namespace

std::vector<int> mesh_offsets(const Mesh& mesh, const std::function<bool(int)>& varies) {
  std::vector<int> offsets{0};
  for (int mesh_dim = 0; mesh_dim < length(mesh.shape()); ++mesh_dim)
    if (varies(mesh_dim))
      for (const int offset : std::exchange(offsets, {}))
        for (int i = 0; i < mesh.shape()[mesh_dim]; ++i)
          offsets.push_back(offset + i * mesh.stride(mesh_dim));
  return offsets;
}

std::vector<ShardRange> partition(const Layout& layout, int dim) {
  std::vector<ShardRange> ranges;
  for (const int offset : shard_offsets(layout, dim)) {
    const std::span<const Interval> intervals = layout.ranges(layout.mesh().ranks()[offset], dim);
    std::int64_t size = 0;
    for (const Interval interval : intervals) {
      ranges.push_back({.indices = interval, .offset = offset, .local = size});
      size += interval.size();
    }
    for (ShardRange& range : std::span(ranges).last(intervals.size())) range.local_size = size;
  }
  std::ranges::sort(ranges, {}, [](const ShardRange& range) { return range.indices.start; });
  return ranges;
}

int summed_copies(const Layout& layout) {
  int copies = 1;
  for (int mesh_dim = 0; mesh_dim < length(layout.placements()); ++mesh_dim)
    if (layout.op() == Op::avg && layout.placements()[mesh_dim] == Placement(Partial{Op::sum}))
      copies *= layout.mesh().shape()[mesh_dim];
  return copies;
}

bool has_empty_shard(const Layout& layout) {
  for (int dim = 0; dim < length(layout.shape()); ++dim)
    for (const int offset : shard_offsets(layout, dim))
      if (layout.ranges(layout.mesh().ranks()[offset], dim).empty()) return true;
  return false;
}

double drawn_ranks(const Layout& layout) {
  double count = 1;
  for (int mesh_dim = 0; mesh_dim < length(layout.placements()); ++mesh_dim)
    if (!std::holds_alternative<Shard>(layout.placements()[mesh_dim]))
      count *= layout.mesh().shape()[mesh_dim];
  for (int dim = 0; dim < length(layout.shape()); ++dim) count *= length(partition(layout, dim));
  return count;
}

}  // namespace tutti
