#include <tutti/dsl/error.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/tensor/tensor_expr_node.h>

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tutti {
namespace {

using ExprKind = TensorExpr::Node::Kind;

std::int64_t require_positive(std::int64_t value, std::string_view what) {
  if (value < 1) throw UsageError(fmt::format("{} must be at least 1, not {}", what, value));
  return value;
}

}  // namespace

TensorExpr::TensorExpr(Node node) {
  for (const TensorExpr& operand : node.operands) {
    node.depth = std::max(node.depth, operand.node().depth + 1);
    node.nodes += operand.node().nodes;
  }
  if (node.depth > limits::expression_depth || node.nodes > limits::tensor_pieces)
    throw UsageError(fmt::format("an expression may have {} operations, nested {} deep",
                                 limits::tensor_pieces, limits::expression_depth));
  node_ = std::make_shared<const Node>(std::move(node));
}

TensorExpr::TensorExpr(std::string name) : TensorExpr(Node{.name = std::move(name)}) {}

TensorExpr TensorExpr::cat(std::vector<TensorExpr> parts, int dim, std::int64_t shards) {
  require_positive(std::ssize(parts), "the number of tensors in cat");
  require_positive(shards, "the number of shards in cat");
  return TensorExpr(Node{ExprKind::cat, {}, std::move(parts), dim, {shards}});
}

TensorExpr TensorExpr::stack(std::vector<TensorExpr> parts, int dim) {
  require_positive(std::ssize(parts), "the number of tensors in stack");
  return TensorExpr(Node{ExprKind::stack, {}, std::move(parts), dim});
}

TensorExpr TensorExpr::slice(int dim, std::int64_t start, std::int64_t stop,
                             std::int64_t step) const {
  require_positive(step, "the step of a slice");
  return TensorExpr(Node{ExprKind::slice, {}, {*this}, dim, {start, stop, step}});
}

TensorExpr TensorExpr::select(int dim, std::int64_t index) const {
  return TensorExpr(Node{ExprKind::select, {}, {*this}, dim, {index}});
}

TensorExpr TensorExpr::transpose(int dim0, int dim1) const {
  return TensorExpr(Node{ExprKind::transpose, {}, {*this}, dim0, {dim1}});
}

TensorExpr TensorExpr::pad(int dim, std::int64_t size) const {
  return TensorExpr(Node{ExprKind::pad, {}, {*this}, dim, {size}});
}

TensorExpr TensorExpr::repeat_interleave(int dim, std::int64_t repeats,
                                         std::int64_t block_size) const {
  require_positive(repeats, "the number of repeats");
  require_positive(block_size, "the block size");
  return TensorExpr(Node{ExprKind::repeat, {}, {*this}, dim, {repeats, block_size}});
}

bool TensorExpr::operator==(const TensorExpr& other) const {
  return node_ == other.node_ || *node_ == *other.node_;
}

}  // namespace tutti
