// How a tensor lies along one dimension of a mesh.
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

/// `R`: every rank has all of it.
struct Replicate {
  bool operator==(const Replicate&) const = default;
};

/// `S(dim)`: each rank has a piece of one dimension of the tensor.
struct Shard {
  int dim = 0;  ///< A negative one counts from the end.
  /// `SS(dim,k)`: the dimension is first cut into so many, and each rank has a piece of each.
  std::int64_t split_factor = 1;
  /// `S(dim:1,2,3)`: the size of each rank's piece. With none, they are equal but for the last.
  Sizes sizes{};

  bool operator==(const Shard&) const = default;
};

/// `P(op)`: the value is the reduction of what the ranks have.
struct Partial {
  Op op = Op::sum;

  bool operator==(const Partial&) const = default;
};

using Placement = std::variant<Replicate, Shard, Partial>;

/// "S(0),R,P(max)", or as PyTorch prints them: "(Shard(dim=0), Replicate(), Partial(max))". Throws
/// a UsageError that names the fault.
TUTTI_API std::vector<Placement> parse_placements(std::string_view text);

TUTTI_API std::string to_string(const Placement& placement);
TUTTI_API std::string to_string(std::span<const Placement> placements);

}  // namespace tutti
