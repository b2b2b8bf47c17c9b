#include <tutti/dsl/error.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/enumerator.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/support/text.h>
#include <tutti/dsl/tensor/index_list.h>
#include <tutti/dsl/tensor/layout.h>

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace tutti {
namespace {

/// Splits `positions` into `pieces` as `torch.chunk` does, and returns piece `number`. Each piece
/// has the size ceil(size / pieces) until the positions run out, so the last ones may be short or
/// empty.
Interval torch_chunk(Interval positions, std::int64_t pieces, std::int64_t number) {
  const std::int64_t piece_size = positions.size() == 0 ? 0 : (positions.size() - 1) / pieces + 1;
  return {std::min(positions.stop, positions.start + number * piece_size),
          std::min(positions.stop, positions.start + (number + 1) * piece_size)};
}

void require_valid_shard_sizes(const Shard& shard, int ranks, std::int64_t indices, bool is_whole) {
  const auto make_error = [&](const std::string& message) {
    return UsageError(fmt::format("{} {}", to_string(shard), message));
  };
  if (shard.split_factor != 1) throw make_error("cannot have a split factor too");
  if (length(shard.sizes) != ranks)
    throw make_error(fmt::format("gives {}, but its mesh dimension has {}",
                                 pluralize(length(shard.sizes), "size"), pluralize(ranks, "rank")));
  std::int64_t total = 0;
  for (const std::int64_t size : shard.sizes) {
    if (size < 0) throw make_error("gives a negative size");
    if (__builtin_add_overflow(total, size, &total))
      throw make_error("gives sizes whose sum overflows");
  }
  if (total != indices)
    throw make_error(fmt::format("gives sizes that add up to {}, but {}dimension {} has {}", total,
                                 is_whole ? "" : "an earlier shard of ", shard.dim, indices));
}

/// Splits each of `lists` among the `ranks` ranks of one mesh dimension, as `shard` specifies.
/// Piece i of list k is entry `k * ranks + i` of the result.
std::vector<IndexList> shard_index_lists(const std::vector<IndexList>& lists, const Shard& shard,
                                         int ranks) {
  std::vector<IndexList> result;
  std::int64_t ranges = 0;
  for (const IndexList& list : lists) {
    result.resize(result.size() + ranks);
    const std::span<IndexList> pieces = std::span(result).last(ranks);
    if (!shard.sizes.empty()) {
      require_valid_shard_sizes(shard, ranks, list.size(), lists.size() == 1);
      for (std::int64_t i = 0, start = 0; i < ranks; start += shard.sizes[i++])
        pieces[i].append(list, {start, start + shard.sizes[i]});
      continue;
    }
    for (std::int64_t split = 0; split < shard.split_factor; ++split) {
      const Interval positions = torch_chunk({0, list.size()}, shard.split_factor, split);
      if (positions.size() == 0) break;
      const std::int64_t nonempty_pieces = std::min<std::int64_t>(ranks, positions.size());
      if (ranges += nonempty_pieces; ranges > limits::ranges)
        throw UsageError(fmt::format("{} cuts dimension {} past the limit of {} ranges",
                                     to_string(shard), shard.dim, limits::ranges));
      for (int i = 0; i < nonempty_pieces; ++i)
        pieces[i].append(list, torch_chunk(positions, ranks, i));
    }
  }
  return result;
}

/// Validates `shard` against `shape`, and converts a negative dimension to its nonnegative form.
void normalize_shard(Shard& shard, const Sizes& shape) {
  if (shard.dim < -length(shape) || shard.dim >= length(shape))
    throw UsageError(fmt::format("{}: dimension {} is out of range, since shape {} has {}",
                                 to_string(shard), shard.dim, format_sizes(shape),
                                 pluralize(length(shape), "dimension")));
  if (shard.split_factor < 1)
    throw UsageError(fmt::format("{}: a split factor is at least 1", to_string(shard)));
  if (shard.dim < 0) shard.dim += length(shape);
}

}  // namespace

struct Layout::State {
  Sizes shape;
  std::int64_t elements;
  Mesh mesh;
  std::vector<Placement> placements;
  std::optional<Op> op{};
  /// The indices that each rank holds. Indexed by tensor dimension, and then by the rank's
  /// row-major coordinates along the mesh dimensions that shard that tensor dimension.
  std::vector<std::vector<IndexList>> lists{};

  const IndexList& list(int rank, int dim) const {
    const int position = mesh.position(rank);
    int number = 0;
    for (int mesh_dim = 0; mesh_dim < length(placements); ++mesh_dim)
      if (const auto* shard = std::get_if<Shard>(&placements[mesh_dim]);
          shard != nullptr && shard->dim == dim)
        number = number * mesh.shape()[mesh_dim] +
                 position / mesh.stride(mesh_dim) % mesh.shape()[mesh_dim];
    return lists.at(dim)[number];
  }
};

Layout::Layout(Sizes shape, Mesh mesh, std::vector<Placement> placements) {
  if (placements.size() != mesh.shape().size())
    throw UsageError(
        fmt::format("{} is {}, but the mesh has {}", to_string(placements),
                    pluralize(length(placements), "placement"),
                    pluralize(length(mesh.shape()), "dimension")),
        "give one placement for each dimension of the mesh; [2,4] is two ranks, and 2x4 a grid");
  const std::int64_t elements = count_elements(shape);
  State state{std::move(shape), elements, std::move(mesh), std::move(placements)};
  for (const std::int64_t size : state.shape) state.lists.push_back({IndexList(size)});

  for (int mesh_dim = 0; mesh_dim < length(state.placements); ++mesh_dim)
    if (auto* shard = std::get_if<Shard>(&state.placements[mesh_dim])) {
      normalize_shard(*shard, state.shape);
      state.lists[shard->dim] =
          shard_index_lists(state.lists[shard->dim], *shard, state.mesh.shape()[mesh_dim]);
    } else if (const auto* partial = std::get_if<Partial>(&state.placements[mesh_dim])) {
      const Op op = checked_enumerator(partial->op, op_names, "Op");
      const std::pair<Op, Op> both = std::minmax(state.op.value_or(op), op);
      if (both.first != both.second && both != std::pair(Op::sum, Op::avg))
        throw UsageError(fmt::format("{} mixes operations, and only sum and avg can be mixed",
                                     to_string(state.placements)));
      state.op = both.second;
    }
  state_ = std::make_shared<const State>(std::move(state));
}

Layout Layout::parse(std::string_view shape, std::string_view mesh, std::string_view placements) {
  return {parse_sizes(shape), Mesh::parse(mesh), parse_placements(placements)};
}

const Sizes& Layout::shape() const { return state_->shape; }

std::int64_t Layout::elements() const { return state_->elements; }

const Mesh& Layout::mesh() const { return state_->mesh; }

const std::vector<Placement>& Layout::placements() const { return state_->placements; }

std::optional<Op> Layout::op() const { return state_->op; }

std::span<const Interval> Layout::ranges(int rank, int dim) const {
  return state_->list(rank, dim).ranges();
}

Sizes Layout::local_shape(int rank) const {
  mesh().position(rank);  // throws for a rank outside the mesh, even if the tensor is a scalar
  Sizes sizes;
  for (int dim = 0; dim < length(shape()); ++dim) sizes.push_back(state_->list(rank, dim).size());
  return sizes;
}

std::int64_t Layout::local_elements(int rank) const {
  return mesh().contains(rank) ? count_elements(local_shape(rank)) : 0;
}

std::int64_t Layout::max_local_elements() const {
  std::int64_t product = 1;
  for (const std::vector<IndexList>& lists : state_->lists)
    product *= std::ranges::max_element(lists, {}, &IndexList::size)->size();
  return product;
}

std::int64_t Layout::global_index(int rank, int dim, std::int64_t local) const {
  const IndexList& list = state_->list(rank, dim);
  if (local < 0 || local >= list.size())
    throw UsageError(fmt::format("rank {} has no index {} in dimension {}, where its size is {}",
                                 rank, local, dim, list.size()));
  return list[local];
}

bool Layout::operator==(const Layout& other) const {
  return state_ == other.state_ ||
         (shape() == other.shape() && placements() == other.placements() && mesh() == other.mesh());
}

std::string to_string(const Layout& layout) {
  return fmt::format("{} on mesh {} as {}", format_sizes(layout.shape()), to_string(layout.mesh()),
                     to_string(layout.placements()));
}

}  // namespace tutti
