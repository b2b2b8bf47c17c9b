// Evaluates a TensorExpr symbolically, as a list of the source regions that its result consists of.
// That list is the specification of a transfer, for both its planner and its verifier.
#pragma once

#include <tutti/dsl/support/index.h>
#include <tutti/dsl/tensor/sizes.h>
#include <tutti/dsl/tensor/tensor_expr.h>

#include <functional>

namespace tutti {

/// The indices start, start + step, ... of one dimension of a source.
struct PieceAxis {
  std::int64_t start = 0;
  std::int64_t count = 1;
  std::int64_t step = 1;
  /// The dimension of the target along which these indices are laid out, one after another. If it
  /// is `none`, `count` is 1.
  int target_dim = none;

  bool operator==(const PieceAxis&) const = default;
};

/// A region of a source, and its place in the target. The piece has size 1 along each target
/// dimension that no axis names.
struct TensorPiece {
  int source = none;              ///< `none` for padding.
  std::vector<PieceAxis> axes{};  ///< One for each dimension of the source.
  Sizes target_start{};
};

/// The pieces tile the tensor, and none is empty.
struct PiecewiseTensor {
  Sizes shape{};
  std::vector<TensorPiece> pieces{};
};

/// Returns the tensor that is all of the source `source`.
PiecewiseTensor whole_tensor(int source, const Sizes& shape);

/// Returns the names of the sources in `expr`, with repetitions. They point into `expr`.
std::vector<std::string_view> source_names(const TensorExpr& expr);

/// `lookup` returns the `whole_tensor` of a source. Throws a UsageError if the shapes do not suit
/// an operation, or if there would be too many pieces.
PiecewiseTensor evaluate(const TensorExpr& expr,
                         const std::function<PiecewiseTensor(const std::string&)>& lookup);

}  // namespace tutti
