// TensorExpr, which defines a target tensor of a transfer in terms of named source tensors.
// docs/transfer.md has examples.
#pragma once

#include <tutti/dsl/api.h>

#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <vector>

namespace tutti {

/// An immutable expression over whole tensors, not shards. The operations are as in PyTorch, and a
/// negative dimension or index counts from the end. An expression has no shape until a transfer is
/// planned, so that is when most mistakes are reported.
class TUTTI_API TensorExpr {
 public:
  /// As the `stop` of a slice, the end of the dimension.
  static constexpr std::int64_t end = std::numeric_limits<std::int64_t>::max();

  /// The source tensor with this name.
  explicit TensorExpr(std::string name);

  /// Concatenates the parts along `dim`. With `shards` above 1, each part is first cut into that
  /// many equal pieces. The result then has the first piece of each part, the second of each, and
  /// so on, so that sharding it along `dim` gives each rank its own piece of every part.
  static TensorExpr cat(std::vector<TensorExpr> parts, int dim = 0, std::int64_t shards = 1);
  static TensorExpr stack(std::vector<TensorExpr> parts, int dim = 0);

  /// `step` must be positive.
  TensorExpr slice(int dim, std::int64_t start, std::int64_t stop = end,
                   std::int64_t step = 1) const;
  TensorExpr select(int dim, std::int64_t index) const;
  TensorExpr transpose(int dim0, int dim1) const;

  /// Appends zeros along `dim`, until that dimension has `size` indices.
  TensorExpr pad(int dim, std::int64_t size) const;

  /// Cuts `dim` into blocks of `block_size` indices, such as attention heads, and repeats each.
  TensorExpr repeat_interleave(int dim, std::int64_t repeats, std::int64_t block_size = 1) const;

  bool operator==(const TensorExpr& other) const;

  struct TUTTI_HIDDEN Node;  ///< Internal, as are the two functions that use it.
  explicit TensorExpr(Node node);
  const Node& node() const { return *node_; }

 private:
  std::shared_ptr<const Node> node_;
};

}  // namespace tutti
