#include <tutti/compiler/verify/reshard/subtensor_view.h>
#include <tutti/dsl/tensor/box_table.h>
#include <tutti/tools/workload/seeded_tensor.h>

#include <algorithm>
#include <map>

namespace tutti {
namespace {

using Bytes = std::vector<std::byte>;

/// Copies element `global` of the repeating tile to element `local` of the tensor.
void copy_from_tile(Bytes& tensor, std::int64_t local, const Bytes& tile, std::int64_t global,
                    int size) {
  std::copy_n(&tile[global % (std::ssize(tile) / size) * size], size, &tensor[local * size]);
}

}  // namespace

Bytes seeded_local_input(const Collective& reshard, int rank, int element_bytes,
                         const TileOf& tile_of) {
  const Layout& from = reshard.boxes()->reshard.from();
  const Bytes tile = tile_of({{.rank = linear_coordinate<Partial>(from, rank)}});
  const SubtensorView view(from, rank);
  const std::int64_t elements = from.local_elements(rank);
  Bytes tensor(elements * element_bytes);
  for (std::int64_t local = 0; local < elements; ++local)
    copy_from_tile(tensor, local, tile, view[local], element_bytes);
  return tensor;
}

// The layouts determine which element of the whole tensor each local element is. They do not
// determine which terms a rank reduces when the target is Partial too, so the terms come from the
// reshard's output boxes.
Bytes seeded_local_output(const Collective& reshard, int rank, int element_bytes,
                          const TileOf& tile_of) {
  const auto& [layouts, ranks] = *reshard.boxes();
  const SubtensorView view(layouts.to(), rank);
  const SubtensorView slice(layouts.slice());
  Bytes tensor(layouts.to().local_elements(rank) * element_bytes);
  std::map<std::vector<int>, Bytes> tiles;
  for (int part = 0; const auto& [box, line] : ranks[rank].outputs) {
    std::vector<int> terms;
    for (const Source& source : reshard.part_sources(rank, part++).value_or(Sources{}))
      for (int i = 0; i < source.ranks; ++i)
        terms.push_back(linear_coordinate<Partial>(layouts.from(), source.rank + i));
    Bytes& tile = tiles[terms];
    if (tile.empty()) {
      Sources sources;
      for (const int term : terms) sources.push_back({.rank = term});
      tile = tile_of(sources);
    }
    for (std::int64_t number = 0, end = box.elements(); number < end; ++number) {
      const std::int64_t local = box[number];
      copy_from_tile(tensor, local, tile, slice[view[local]], element_bytes);
    }
  }
  return tensor;
}

}  // namespace tutti
