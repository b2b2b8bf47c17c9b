#include <tutti/dsl/error.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/tensor/tensor_expr_node.h>
#include <tutti/dsl/tensor/tensor_pieces.h>

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tutti {
namespace {

int resolve_dim(std::int64_t dim, const Sizes& shape, std::string_view operation) {
  if (dim < -length(shape) || dim >= length(shape))
    throw UsageError(fmt::format("{}: dimension {} is out of range for shape {}", operation, dim,
                                 format_sizes(shape)));
  return static_cast<int>(dim < 0 ? dim + length(shape) : dim);
}

void require_few_pieces(std::int64_t pieces, std::int64_t factor = 1) {
  if (pieces > limits::tensor_pieces / factor)
    throw UsageError(
        fmt::format("the expression is past the limit of {} pieces", limits::tensor_pieces));
}

/// Returns how many of the indices 0, step, 2 * step, ... are below `limit`.
std::int64_t steps_below(std::int64_t limit, std::int64_t step) {
  return limit <= 0 ? 0 : (limit - 1) / step + 1;
}

/// Keeps the indices start, start + step, ... below `stop`. Both bounds must be in range.
PiecewiseTensor take_indices(const PiecewiseTensor& tensor, int dim, std::int64_t start,
                             std::int64_t stop, std::int64_t step = 1) {
  PiecewiseTensor result{tensor.shape};
  result.shape[dim] = steps_below(stop - start, step);
  for (const TensorPiece& piece : tensor.pieces) {
    const auto axis = std::ranges::find(piece.axes, dim, &PieceAxis::target_dim);
    const std::int64_t piece_start = piece.target_start[dim];
    const std::int64_t piece_stop = piece_start + (axis != piece.axes.end() ? axis->count : 1);
    const std::int64_t first = steps_below(piece_start - start, step);
    const std::int64_t count = steps_below(std::min(piece_stop, stop) - start, step) - first;
    if (count <= 0) continue;
    TensorPiece& kept = result.pieces.emplace_back(piece);
    kept.target_start[dim] = first;
    if (axis != piece.axes.end())
      kept.axes[axis - piece.axes.begin()] = {
          axis->start + (start + first * step - piece_start) * axis->step, count,
          count == 1 ? 1 : axis->step * step, dim};
  }
  return result;
}

/// Appends `part` to `whole` along `dim`.
void append_along(PiecewiseTensor& whole, PiecewiseTensor part, int dim) {
  require_few_pieces(length(whole.pieces) + length(part.pieces));
  for (TensorPiece& piece : part.pieces) {
    piece.target_start[dim] += whole.shape[dim];
    whole.pieces.push_back(std::move(piece));
  }
  whole.shape[dim] += part.shape[dim];
  count_elements(whole.shape);  // Throws before a size can overflow.
}

Sizes with_size(Sizes shape, int dim, std::int64_t size) {
  shape[dim] = size;
  return shape;
}

/// Renumbers the target dimensions of all axes.
template <class NewDim>
void renumber_dims(PiecewiseTensor& tensor, NewDim new_dim) {
  for (TensorPiece& piece : tensor.pieces)
    for (PieceAxis& axis : piece.axes)
      if (axis.target_dim != none) axis.target_dim = new_dim(axis.target_dim);
}

PiecewiseTensor evaluate_cat(const std::vector<PiecewiseTensor>& parts, int requested_dim,
                             std::int64_t shards) {
  const int dim = resolve_dim(requested_dim, parts[0].shape, "cat");
  PiecewiseTensor result{with_size(parts[0].shape, dim, 0)};
  for (const PiecewiseTensor& part : parts) {
    if (part.shape.size() != result.shape.size() || with_size(part.shape, dim, 0) != result.shape)
      throw UsageError(fmt::format("cat: the shapes {} and {} differ outside dimension {}",
                                   format_sizes(parts[0].shape), format_sizes(part.shape), dim));
    if (part.shape[dim] % shards != 0)
      throw UsageError(fmt::format("cat: dimension {} of shape {} does not divide into {} shards",
                                   dim, format_sizes(part.shape), shards));
    require_few_pieces(std::max(length(parts), length(part.pieces)), shards);
  }
  for (std::int64_t shard = 0; shard < shards; ++shard)
    for (const PiecewiseTensor& part : parts) {
      const std::int64_t size = part.shape[dim] / shards;
      append_along(result, take_indices(part, dim, shard * size, (shard + 1) * size), dim);
    }
  return result;
}

PiecewiseTensor evaluate_stack(std::vector<PiecewiseTensor> parts, int requested_dim) {
  const Sizes shape = parts[0].shape;
  Sizes stacked = shape;
  stacked.push_back(1);
  const int dim = resolve_dim(requested_dim, stacked, "stack");
  for (PiecewiseTensor& part : parts) {
    if (part.shape != shape)
      throw UsageError(fmt::format("stack: the shapes {} and {} differ", format_sizes(shape),
                                   format_sizes(part.shape)));
    part.shape.insert(part.shape.begin() + dim, 1);
    for (TensorPiece& piece : part.pieces)
      piece.target_start.insert(piece.target_start.begin() + dim, 0);
    renumber_dims(part, [&](int old) { return old < dim ? old : old + 1; });
  }
  return evaluate_cat(parts, dim, 1);
}

PiecewiseTensor evaluate_slice(const PiecewiseTensor& tensor, const TensorExpr::Node& node) {
  const int dim = resolve_dim(node.dim, tensor.shape, "slice");
  const auto clamp = [size = tensor.shape[dim]](std::int64_t index) {
    return std::clamp<std::int64_t>(index < 0 ? index + size : index, 0, size);
  };
  const auto [start, stop, step] = node.arguments;
  return take_indices(tensor, dim, clamp(start), clamp(stop), step);
}

PiecewiseTensor evaluate_select(const PiecewiseTensor& tensor, const TensorExpr::Node& node) {
  const int dim = resolve_dim(node.dim, tensor.shape, "select");
  std::int64_t index = node.arguments[0];
  if (index < -tensor.shape[dim] || index >= tensor.shape[dim])
    throw UsageError(fmt::format("select: index {} is out of range for dimension {} of shape {}",
                                 index, dim, format_sizes(tensor.shape)));
  if (index < 0) index += tensor.shape[dim];
  PiecewiseTensor result = take_indices(tensor, dim, index, index + 1);
  result.shape.erase(result.shape.begin() + dim);
  for (TensorPiece& piece : result.pieces)
    piece.target_start.erase(piece.target_start.begin() + dim);
  renumber_dims(result, [&](int old) {
    if (old == dim) return none;
    return old < dim ? old : old - 1;
  });
  return result;
}

PiecewiseTensor evaluate_transpose(PiecewiseTensor tensor, const TensorExpr::Node& node) {
  const int a = resolve_dim(node.dim, tensor.shape, "transpose");
  const int b = resolve_dim(node.arguments[0], tensor.shape, "transpose");
  std::swap(tensor.shape[a], tensor.shape[b]);
  for (TensorPiece& piece : tensor.pieces) std::swap(piece.target_start[a], piece.target_start[b]);
  renumber_dims(tensor, [&](int old) { return old == a || old == b ? a + b - old : old; });
  return tensor;
}

PiecewiseTensor evaluate_pad(PiecewiseTensor tensor, const TensorExpr::Node& node) {
  const int dim = resolve_dim(node.dim, tensor.shape, "pad");
  const std::int64_t size = node.arguments[0];
  if (size < tensor.shape[dim])
    throw UsageError(fmt::format("pad: dimension {} of shape {} is already longer than {}", dim,
                                 format_sizes(tensor.shape), size));
  append_along(tensor, whole_tensor(none, with_size(tensor.shape, dim, size - tensor.shape[dim])),
               dim);
  return tensor;
}

PiecewiseTensor evaluate_repeat(const PiecewiseTensor& tensor, const TensorExpr::Node& node) {
  const int dim = resolve_dim(node.dim, tensor.shape, "repeat_interleave");
  const std::int64_t repeats = node.arguments[0];
  const std::int64_t block_size = node.arguments[1];
  if (tensor.shape[dim] % block_size != 0)
    throw UsageError(
        fmt::format("repeat_interleave: dimension {} of shape {} does not divide into blocks of {}",
                    dim, format_sizes(tensor.shape), block_size));
  if (repeats == 1) return tensor;
  require_few_pieces(tensor.shape[dim] / block_size, repeats);
  PiecewiseTensor result{with_size(tensor.shape, dim, 0)};
  for (std::int64_t start = 0; start < tensor.shape[dim]; start += block_size) {
    const PiecewiseTensor block = take_indices(tensor, dim, start, start + block_size);
    for (std::int64_t repeat = 0; repeat < repeats; ++repeat) append_along(result, block, dim);
  }
  return result;
}

}  // namespace

PiecewiseTensor whole_tensor(int source, const Sizes& shape) {
  if (count_elements(shape) == 0) return {shape};
  TensorPiece piece{.source = source, .target_start = Sizes(shape.size())};
  for (int dim = 0; dim < length(shape); ++dim) piece.axes.push_back({0, shape[dim], 1, dim});
  return {shape, {std::move(piece)}};
}

// NOLINTBEGIN(misc-no-recursion): TensorExpr limits its depth
std::vector<std::string_view> source_names(const TensorExpr& expr) {
  if (expr.node().operands.empty()) return {expr.node().name};
  std::vector<std::string_view> names;
  for (const TensorExpr& operand : expr.node().operands)
    std::ranges::copy(source_names(operand), std::back_inserter(names));
  return names;
}

PiecewiseTensor evaluate(const TensorExpr& expr,
                         const std::function<PiecewiseTensor(const std::string&)>& lookup) {
  const TensorExpr::Node& node = expr.node();
  std::vector<PiecewiseTensor> operands;
  for (std::int64_t pieces = 0; const TensorExpr& operand : node.operands)
    require_few_pieces(pieces += length(operands.emplace_back(evaluate(operand, lookup)).pieces));
  using enum TensorExpr::Node::Kind;
  // clang-format off
  switch (node.kind) {
    case cat: return evaluate_cat(operands, node.dim, node.arguments[0]);
    case stack: return evaluate_stack(std::move(operands), node.dim);
    case slice: return evaluate_slice(operands[0], node);
    case select: return evaluate_select(operands[0], node);
    case transpose: return evaluate_transpose(std::move(operands[0]), node);
    case pad: return evaluate_pad(std::move(operands[0]), node);
    case repeat: return evaluate_repeat(operands[0], node);
    default: return lookup(node.name);
  }
  // clang-format on
}
// NOLINTEND(misc-no-recursion)

}  // namespace tutti
