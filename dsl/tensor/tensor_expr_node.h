// The representation of a TensorExpr.
#pragma once

#include <tutti/dsl/tensor/tensor_expr.h>

#include <array>

namespace tutti {

struct TensorExpr::Node {
  enum class Kind : std::uint8_t { source, cat, stack, slice, select, transpose, pad, repeat };

  Kind kind = Kind::source;
  std::string name{};  ///< Of a source.
  std::vector<TensorExpr> operands{};
  int dim = 0;
  /// The parameters that follow `dim` in the function that makes the node.
  std::array<std::int64_t, 3> arguments{};

  // The size of the tree, which the constructor of TensorExpr computes and limits.
  int depth = 1;
  std::int64_t nodes = 1;

  bool operator==(const Node&) const = default;
};

}  // namespace tutti
