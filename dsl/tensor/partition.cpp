#include <tutti/dsl/support/index.h>
#include <tutti/dsl/tensor/partition.h>

#include <algorithm>
#include <utility>

namespace tutti {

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
  const auto shards_dim = [&](int mesh_dim) {
    const auto* shard = std::get_if<Shard>(&layout.placements()[mesh_dim]);
    return shard != nullptr && shard->dim == dim;
  };
  std::vector<ShardRange> ranges;
  for (const int offset : mesh_offsets(layout.mesh(), shards_dim)) {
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

double drawn_ranks(const Layout& layout) {
  double count = 1;
  for (int mesh_dim = 0; mesh_dim < length(layout.placements()); ++mesh_dim)
    if (!std::holds_alternative<Shard>(layout.placements()[mesh_dim]))
      count *= layout.mesh().shape()[mesh_dim];
  for (int dim = 0; dim < length(layout.shape()); ++dim) count *= length(partition(layout, dim));
  return count;
}

}  // namespace tutti
