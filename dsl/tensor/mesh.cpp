#include <tutti/dsl/error.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/support/scanner.h>
#include <tutti/dsl/support/text.h>
#include <tutti/dsl/tensor/mesh.h>
#include <tutti/dsl/tensor/sizes.h>

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace tutti {
namespace {

int checked_mesh_rank(std::int64_t rank) {
  if (rank < 0 || rank >= limits::ranks)
    throw UsageError(
        fmt::format("the mesh names rank {}, but ranks are from 0 to {}", rank, limits::ranks - 1));
  return static_cast<int>(rank);
}

int count_mesh_ranks(const Sizes& shape) {
  if (shape.empty() || shape.size() > limits::dimensions)
    throw UsageError(
        fmt::format("a mesh has 1 to {} dimensions, not {}", limits::dimensions, shape.size()));
  std::int64_t ranks = 1;
  for (const std::int64_t size : shape) {
    if (size < 1) throw UsageError(fmt::format("mesh {} has a size below 1", format_sizes(shape)));
    if (size > limits::ranks / ranks)
      throw UsageError(
          fmt::format("mesh {} is past the limit of {} ranks", format_sizes(shape), limits::ranks));
    ranks *= size;
  }
  return static_cast<int>(ranks);
}

Mesh parse_nested_ranks(Scanner& scanner) {
  std::vector<int> counts;  // the entries so far in each open list
  while (scanner.take("[")) counts.push_back(0);
  std::vector<int> shape(counts.size());
  std::vector<int> ranks;
  while (!counts.empty()) {
    for (; counts.size() < shape.size(); counts.push_back(0)) scanner.expect("[");
    ranks.push_back(checked_mesh_rank(scanner.expect_integer("a rank")));
    // Each list that closes here counts as one more entry of the enclosing list.
    for (; !counts.empty(); counts.pop_back()) {
      ++counts.back();
      if (scanner.take(",") && !scanner.next_is("]")) break;
      scanner.expect("]");
      const int sibling_length = std::exchange(shape[counts.size() - 1], counts.back());
      if (sibling_length != 0 && sibling_length != counts.back())
        scanner.fail(fmt::format("it is ragged: a list of {} follows a list of {}", counts.back(),
                                 sibling_length));
    }
  }
  return Mesh(std::move(shape), std::move(ranks));
}

}  // namespace

Mesh::Mesh(std::vector<int> shape, std::vector<int> ranks)
    : shape_(std::move(shape)), ranks_(std::move(ranks)) {
  const int size = count_mesh_ranks({shape_.begin(), shape_.end()});
  if (ranks_.empty()) {
    ranks_.resize(size);
    std::iota(ranks_.begin(), ranks_.end(), 0);
  }
  if (length(ranks_) != size)
    throw UsageError(fmt::format("mesh {} needs {}, not {}", fmt::join(shape_, "x"),
                                 pluralize(size, "rank"), ranks_.size()));
  for (int stride = size; const int extent : shape_) strides_.push_back(stride /= extent);
  for (int position = 0; position < size; ++position) {
    const int rank = checked_mesh_rank(ranks_[position]);
    if (rank >= end_rank()) positions_.resize(rank + 1, none);
    if (std::exchange(positions_[rank], position) != none)
      throw UsageError(fmt::format("the mesh names rank {} twice", rank));
  }
}

Mesh Mesh::parse(std::string_view text) {
  Scanner scanner("mesh", text);
  if (const bool from_torch = scanner.take("tensor("); scanner.next_is("[")) {
    Mesh mesh = parse_nested_ranks(scanner);
    scanner.finish(from_torch ? ")" : "");
    return mesh;
  }
  const Sizes shape = parse_sizes(text, "mesh");
  count_mesh_ranks(shape);
  return Mesh({shape.begin(), shape.end()});
}

int Mesh::position(int rank) const {
  if (!contains(rank)) throw UsageError(fmt::format("rank {} is not in the mesh", rank));
  return positions_[rank];
}

std::string to_string(const Mesh& mesh) {
  const std::vector<int>& ranks = mesh.ranks();
  if (mesh.end_rank() == length(ranks) && std::ranges::is_sorted(ranks))
    return fmt::format("{}", fmt::join(mesh.shape(), "x"));

  const auto lists_that_begin_at = [&](int position) {
    std::size_t lists = 0;
    for (int dim = 0; dim < length(mesh.shape()); ++dim)
      lists += position % (mesh.stride(dim) * mesh.shape()[dim]) == 0 ? 1 : 0;
    return lists;
  };
  std::string text;
  for (int position = 0; position < length(ranks); ++position)
    text += fmt::format("{}{}{}{}", position > 0 ? "," : "",
                        std::string(lists_that_begin_at(position), '['), ranks[position],
                        std::string(lists_that_begin_at(position + 1), ']'));
  return text;
}

}  // namespace tutti
