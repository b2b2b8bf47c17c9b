#include <tutti/dsl/support/index.h>
#include <tutti/tests/support/reference_tensor.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace tutti::test {
namespace {

Numbers index_range(std::int64_t end) {
  Numbers numbers(end);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

/// Cuts `list` as torch.chunk does, into pieces of the rounded-up size, and returns piece `number`.
Numbers even_piece(const Numbers& list, std::int64_t pieces, std::int64_t number) {
  const std::int64_t size = std::ssize(list);
  const std::int64_t piece_size = (size + pieces - 1) / pieces;
  return {list.begin() + std::min(size, number * piece_size),
          list.begin() + std::min(size, (number + 1) * piece_size)};
}

Numbers take_shard(const Numbers& list, const Shard& shard, int ranks, int coordinate) {
  if (!shard.sizes.empty()) {
    const auto first =
        list.begin() + std::reduce(shard.sizes.begin(), shard.sizes.begin() + coordinate);
    return {first, first + shard.sizes[coordinate]};
  }
  Numbers result;
  for (int split = 0; split < shard.split_factor; ++split)
    for (const std::int64_t index :
         even_piece(even_piece(list, shard.split_factor, split), ranks, coordinate))
      result.push_back(index);
  return result;
}

/// Returns the row-major indices of the Cartesian product of one index list per dimension.
Numbers flat_indices_of(const std::vector<Numbers>& lists, const Sizes& shape) {
  Numbers numbers{0};
  for (int dim = 0; dim < length(shape); ++dim)
    for (const std::int64_t outer : std::exchange(numbers, {}))
      for (const std::int64_t index : lists[dim]) numbers.push_back(outer * shape[dim] + index);
  return numbers;
}

/// Appends a random index or `start:stop:step` term to `text`, and returns the indices that the
/// term selects in Python.
Numbers random_slice_term(Random& random, int size, std::string& text) {
  if (size > 0 && random.one_in(6)) {
    const int index = random.below(size);
    text += std::to_string(random.one_in(2) ? index : index - size) + ",";
    return {index};
  }
  const int step = std::array{1, 1, 1, 2, 3, -1, -2}[random.below(7)];
  const auto bound = [&](int default_bound) {
    if (random.one_in(2)) return default_bound;
    const int written = random.between(-size - 1, size + 1);
    text += std::to_string(written);
    const int index = written < 0 ? written + size : written;
    return step > 0 ? std::clamp(index, 0, size) : std::clamp(index, -1, size - 1);
  };
  const int start = bound(step > 0 ? 0 : size - 1);
  text += ":";
  const int stop = bound(step > 0 ? size : -1);
  text += ":" + std::to_string(step) + ",";
  Numbers indices;
  for (int index = start; step > 0 ? index < stop : index > stop; index += step)
    indices.push_back(index);
  return indices;
}

Sizes random_shape_with_size(Random& random, std::int64_t elements) {
  Sizes shape(random.between(elements == 1 ? 0 : 1, 4), 1);
  if (elements == 0) shape[random.below(length(shape))] = 0;
  for (std::int64_t prime = 2; elements > 1; ++prime)
    for (; elements % prime == 0; elements /= prime) shape[random.below(length(shape))] *= prime;
  return shape;
}

}  // namespace

Numbers reference_local_indices(const Layout& layout, int rank) {
  const Mesh& mesh = layout.mesh();
  if (!mesh.contains(rank)) return {};
  std::vector<Numbers> lists;
  for (const std::int64_t size : layout.shape()) lists.push_back(index_range(size));
  for (int mesh_dim = 0; mesh_dim < length(mesh.shape()); ++mesh_dim)
    if (const auto* shard = std::get_if<Shard>(&layout.placements()[mesh_dim]))
      lists[shard->dim] = take_shard(lists[shard->dim], *shard, mesh.shape()[mesh_dim],
                                     mesh.coordinate(rank, mesh_dim));
  return flat_indices_of(lists, layout.shape());
}

std::vector<int> partial_group(const Layout& layout, int rank) {
  const Mesh& mesh = layout.mesh();
  std::vector<int> ranks = mesh.ranks();
  for (int mesh_dim = 0; mesh_dim < length(mesh.shape()); ++mesh_dim)
    if (!std::holds_alternative<Partial>(layout.placements()[mesh_dim]))
      std::erase_if(ranks, [&](int other) {
        return mesh.coordinate(other, mesh_dim) != mesh.coordinate(rank, mesh_dim);
      });
  return ranks;
}

Mesh random_mesh(Random& random, int ranks) {
  std::vector<int> shape;
  int size = 1;
  for (int dims = random.between(1, 3); dims > 0; --dims) {
    shape.push_back(
        std::max(random.between(1, ranks / size), std::min(random.between(1, 2), ranks / size)));
    size *= shape.back();
  }
  if (random.one_in(2)) return Mesh(shape);
  std::vector<int> order(ranks);
  std::iota(order.begin(), order.end(), 0);
  for (int i = 0; i < size; ++i) std::swap(order[i], order[random.between(i, ranks - 1)]);
  order.resize(size);
  return Mesh(shape, order);
}

Layout random_layout(Random& random, const Sizes& shape, const Mesh& mesh, Op op) {
  std::vector<Placement> placements;
  std::vector<bool> is_unsharded(shape.size(), true);
  for (const int ranks : mesh.shape()) {
    if (shape.empty() || random.one_in(3)) {
      if (random.one_in(2))
        placements.emplace_back(Partial{op});
      else
        placements.emplace_back(Replicate{});
      continue;
    }
    Shard shard{.dim = random.below(length(shape))};
    if (random.one_in(4)) {
      shard.split_factor = random.between(2, 5);
    } else if (is_unsharded[shard.dim] && random.one_in(4)) {
      shard.sizes.resize(ranks);
      for (int index = 0; index < shape[shard.dim]; ++index) ++shard.sizes[random.below(ranks)];
    }
    is_unsharded[shard.dim] = false;
    placements.emplace_back(shard);
  }
  return {shape, mesh, placements};
}

RandomReshard random_reshard(Random& random, int ranks) {
  Sizes shape(random.between(0, 4));
  for (std::int64_t& size : shape)
    size = random.one_in(30)
               ? 0
               : std::array{
                     1, 2, 3, 4, 5, 6, 7, 8, 12, 13, 16, 31}[random.below(14 - 2 * length(shape))];
  const bool is_sliced = random.one_in(3) && !shape.empty();
  std::string text = is_sliced ? "" : "...";
  std::vector<Numbers> lists;
  for (const std::int64_t size : shape)
    lists.push_back(is_sliced ? random_slice_term(random, static_cast<int>(size), text)
                              : index_range(size));
  const Slice slice(shape, text);
  Numbers source_indices = flat_indices_of(lists, shape);

  const auto op = static_cast<Op>(random.below(length(op_names)));
  const Mesh mesh = random_mesh(random, ranks);
  const Layout from = random_layout(random, shape, mesh, op);
  const Sizes result =
      random.one_in(3) ? random_shape_with_size(random, std::ssize(source_indices)) : slice.shape();
  const Mesh other = random.one_in(2) ? mesh : random_mesh(random, ranks);
  return {{from, slice, random_layout(random, result, other, op)}, std::move(source_indices)};
}

}  // namespace tutti::test
