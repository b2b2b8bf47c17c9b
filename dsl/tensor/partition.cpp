#include <tutti/dsl/support/index.h>
#include <tutti/dsl/tensor/partition.h>

#include <algorithm>
#include <utility>

namespace tutti {

std::vector<int> mesh_offsets(const Mesh& mesh, const std::function<bool(int)>& varies) {
  std::vector<int> offsets{0};
  for (int along = 0; along < length(mesh.shape()); ++along)
    if (varies(along))
      for (const int offset : std::exchange(offsets, {}))
        for (int i = 0; i < mesh.shape()[along]; ++i)
          offsets.push_back(offset + i * mesh.stride(along));
  return offsets;
}

std::vector<Stretch> partition(const Layout& layout, int dim) {
  const auto shards_dim = [&](int along) {
    const auto* shard = std::get_if<Shard>(&layout.placements()[along]);
    return shard != nullptr && shard->dim == dim;
  };
  std::vector<Stretch> stretches;
  for (const int offset : mesh_offsets(layout.mesh(), shards_dim)) {
    const std::span<const Interval> ranges = layout.ranges(layout.mesh().ranks()[offset], dim);
    std::int64_t size = 0;
    for (const Interval range : ranges) {
      stretches.push_back({.indices = range, .offset = offset, .local = size});
      size += range.size();
    }
    for (Stretch& stretch : std::span(stretches).last(ranges.size())) stretch.local_size = size;
  }
  std::ranges::sort(stretches, {}, [](const Stretch& stretch) { return stretch.indices.start; });
  return stretches;
}

double drawn_ranks(const Layout& layout) {
  double count = 1;
  for (int along = 0; along < length(layout.placements()); ++along)
    if (!std::holds_alternative<Shard>(layout.placements()[along]))
      count *= layout.mesh().shape()[along];
  for (int dim = 0; dim < length(layout.shape()); ++dim) count *= length(partition(layout, dim));
  return count;
}

}  // namespace tutti
