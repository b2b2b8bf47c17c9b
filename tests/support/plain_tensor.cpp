#include <tutti/dsl/support/index.h>
#include <tutti/tests/support/plain_tensor.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace tutti::test {
namespace {

Numbers count_to(std::int64_t end) {
  Numbers numbers(end);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

Numbers piece(const Numbers& list, std::int64_t pieces, std::int64_t number) {
  const std::int64_t size = std::ssize(list);
  const std::int64_t each = (size + pieces - 1) / pieces;
  return {list.begin() + std::min(size, number * each),
          list.begin() + std::min(size, (number + 1) * each)};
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
         piece(piece(list, shard.split_factor, split), ranks, coordinate))
      result.push_back(index);
  return result;
}

Numbers product(const std::vector<Numbers>& lists, const Sizes& shape) {
  Numbers numbers{0};
  for (int dim = 0; dim < length(shape); ++dim)
    for (const std::int64_t outer : std::exchange(numbers, {}))
      for (const std::int64_t index : lists[dim]) numbers.push_back(outer * shape[dim] + index);
  return numbers;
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

/// Adds one term of a slice to `text`, and gives the indices that Python would take.
Numbers random_term(Random& random, int size, std::string& text) {
  if (size > 0 && random.one_in(6)) {
    const int index = random.below(size);
    text += std::to_string(random.one_in(2) ? index : index - size) + ",";
    return {index};
  }
  const int step = std::array{1, 1, 1, 2, 3, -1, -2}[random.below(7)];
  const auto bound = [&](int open) {
    if (random.one_in(2)) return open;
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

Sizes random_factors(Random& random, std::int64_t elements) {
  Sizes shape(random.between(elements == 1 ? 0 : 1, 4), 1);
  if (elements == 0) shape[random.below(length(shape))] = 0;
  for (std::int64_t prime = 2; elements > 1; ++prime)
    for (; elements % prime == 0; elements /= prime) shape[random.below(length(shape))] *= prime;
  return shape;
}

}  // namespace

Numbers plain_local(const Layout& layout, int rank) {
  const Mesh& mesh = layout.mesh();
  if (!mesh.contains(rank)) return {};
  std::vector<Numbers> lists;
  for (const std::int64_t size : layout.shape()) lists.push_back(count_to(size));
  for (int along = 0; along < length(mesh.shape()); ++along)
    if (const auto* shard = std::get_if<Shard>(&layout.placements()[along]))
      lists[shard->dim] =
          take_shard(lists[shard->dim], *shard, mesh.shape()[along], mesh.coordinate(rank, along));
  return product(lists, layout.shape());
}

std::vector<int> partial_copies(const Layout& layout, int rank) {
  const Mesh& mesh = layout.mesh();
  std::vector<int> ranks = mesh.ranks();
  for (int along = 0; along < length(mesh.shape()); ++along)
    if (!std::holds_alternative<Partial>(layout.placements()[along]))
      std::erase_if(ranks, [&](int other) {
        return mesh.coordinate(other, along) != mesh.coordinate(rank, along);
      });
  return ranks;
}

Layout random_layout(Random& random, const Sizes& shape, const Mesh& mesh, Op op) {
  std::vector<Placement> placements;
  std::vector<bool> is_whole(shape.size(), true);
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
    } else if (is_whole[shard.dim] && random.one_in(4)) {
      shard.sizes.resize(ranks);
      for (int index = 0; index < shape[shard.dim]; ++index) ++shard.sizes[random.below(ranks)];
    }
    is_whole[shard.dim] = false;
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
  const bool slices = random.one_in(3) && !shape.empty();
  std::string text = slices ? "" : "...";
  std::vector<Numbers> lists;
  for (const std::int64_t size : shape)
    lists.push_back(slices ? random_term(random, static_cast<int>(size), text) : count_to(size));
  const Slice slice(shape, text);
  Numbers taken = product(lists, shape);

  const auto op = static_cast<Op>(random.below(length(op_names)));
  const Mesh mesh = random_mesh(random, ranks);
  const Layout from = random_layout(random, shape, mesh, op);
  const Sizes result = random.one_in(3) ? random_factors(random, std::ssize(taken)) : slice.shape();
  const Mesh other = random.one_in(2) ? mesh : random_mesh(random, ranks);
  return {{from, slice, random_layout(random, result, other, op)}, std::move(taken)};
}

}  // namespace tutti::test
