// How a tensor is spread over a mesh of ranks. docs/reshard.md has the rules.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/tensor/mesh.h>
#include <tutti/dsl/tensor/placement.h>
#include <tutti/dsl/tensor/sizes.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tutti {

/// The indices from `start` up to, but not with, `stop`.
struct Interval {
  std::int64_t start = 0;
  std::int64_t stop = 0;

  std::int64_t size() const { return stop - start; }
  bool operator==(const Interval&) const = default;
};

/// A value, whose copies share their state. Each constructor throws a UsageError that names the
/// fault, and so does asking about a rank that is not in the mesh.
class TUTTI_API Layout {
 public:
  /// With one placement for each dimension of the mesh.
  Layout(Sizes shape, Mesh mesh, std::vector<Placement> placements);

  /// `Layout::parse("4x4", "2x2", "R,S(0)")`.
  static Layout parse(std::string_view shape, std::string_view mesh, std::string_view placements);

  const Sizes& shape() const;
  std::int64_t elements() const;
  const Mesh& mesh() const;
  const std::vector<Placement>& placements() const;  ///< With no negative dimension.
  std::optional<Op> op() const;                      ///< Of its Partial placements.

  /// The indices of `dim` that a rank holds, ascending. Its local tensor is the row-major product
  /// of these lists.
  std::span<const Interval> ranges(int rank, int dim) const;
  Sizes local_shape(int rank) const;

  /// This one takes any rank: outside the mesh it is 0.
  std::int64_t local_elements(int rank) const;
  std::int64_t max_local_elements() const;

  /// The index of `dim` that stands at `local` in a rank's own tensor.
  std::int64_t global_index(int rank, int dim, std::int64_t local) const;

  bool operator==(const Layout& other) const;

  // An alias for the name in release 0.1.
  std::int64_t most_local_elements() const { return max_local_elements(); }

 private:
  struct TUTTI_HIDDEN State;
  std::shared_ptr<const State> state_;
};

/// "4x4 on mesh 2x2 as R,S(0)".
TUTTI_API std::string to_string(const Layout& layout);

struct DrawOptions {
  std::string header{};  ///< A line above the table.
  std::string prefix{};  ///< In front of each rank, such as "cuda:".
};

/// A table of who holds what, with a final line break. Throws a UsageError if it would be huge.
TUTTI_API std::string draw(const Layout& layout, const DrawOptions& options = {});

}  // namespace tutti
