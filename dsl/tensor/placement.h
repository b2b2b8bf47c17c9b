// Placements, as in PyTorch's DTensor. A placement says how a tensor is distributed along one
// dimension of a mesh.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/op.h>
#include <tutti/dsl/tensor/sizes.h>

#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tutti {

/// `R`: every rank along the mesh dimension holds a full copy.
struct Replicate {
  bool operator==(const Replicate&) const = default;
};

/// `S(dim)`: one dimension of the tensor is split, and each rank holds one piece.
struct Shard {
  int dim = 0;  ///< The tensor dimension. A negative value counts from the end.
  /// `SS(dim,k)`, a strided shard: the dimension is first split into k pieces, and then each of
  /// them is sharded over the ranks.
  std::int64_t split_factor = 1;
  /// `S(dim:1,2,3)`: the size of each rank's piece. If the list is empty, the dimension is split as
  /// by `torch.chunk`: the pieces are equal, except that the last ones may be short or empty.
  Sizes sizes{};

  bool operator==(const Shard&) const = default;
};

/// `P(op)`: each rank holds a partial result, and the tensor's value is their reduction.
struct Partial {
  Op op = Op::sum;

  bool operator==(const Partial&) const = default;
};

using Placement = std::variant<Replicate, Shard, Partial>;

/// Parses "S(0),R,P(max)", or PyTorch's form "(Shard(dim=0), Replicate(), Partial(max))". Throws a
/// UsageError if the text is invalid.
TUTTI_API std::vector<Placement> parse_placements(std::string_view text);

TUTTI_API std::string to_string(const Placement& placement);
TUTTI_API std::string to_string(std::span<const Placement> placements);

}  // namespace tutti
