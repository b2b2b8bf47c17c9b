// Layout, which describes how a tensor is distributed over a mesh of ranks, as PyTorch's DTensor
// does. docs/reshard.md has the rules.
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

/// The half-open range of indices [start, stop).
struct Interval {
  std::int64_t start = 0;
  std::int64_t stop = 0;

  std::int64_t size() const { return stop - start; }
  bool operator==(const Interval&) const = default;
};

/// A tensor shape, a mesh, and one placement per mesh dimension. A Layout is immutable and cheap to
/// copy. Invalid constructor arguments throw a UsageError, and so does a query about a rank outside
/// the mesh.
class TUTTI_API Layout {
 public:
  /// `placements` must have one entry for each dimension of the mesh.
  Layout(Sizes shape, Mesh mesh, std::vector<Placement> placements);

  /// Parses a layout from text, as in `Layout::parse("4x4", "2x2", "R,S(0)")`.
  static Layout parse(std::string_view shape, std::string_view mesh, std::string_view placements);

  const Sizes& shape() const;
  std::int64_t elements() const;
  const Mesh& mesh() const;
  /// Returns the placements, with negative shard dimensions converted to nonnegative ones.
  const std::vector<Placement>& placements() const;
  /// Returns the operation of the Partial placements, or nullopt if there are none. For a mix of
  /// sum and avg, returns avg.
  std::optional<Op> op() const;

  /// Returns the global indices along `dim` that `rank` holds, as ranges in ascending order. The
  /// rank's local tensor is the row-major Cartesian product of these lists over all dimensions.
  std::span<const Interval> ranges(int rank, int dim) const;
  Sizes local_shape(int rank) const;

  /// Returns the size of the local tensor of `rank`. Accepts a rank outside the mesh, and returns 0
  /// for it.
  std::int64_t local_elements(int rank) const;
  std::int64_t max_local_elements() const;

  /// Converts the index `local` along `dim` of the local tensor of `rank` to a global index.
  std::int64_t global_index(int rank, int dim, std::int64_t local) const;

  bool operator==(const Layout& other) const;

  // An alias for the name in release 0.1.
  std::int64_t most_local_elements() const { return max_local_elements(); }

 private:
  struct TUTTI_HIDDEN State;
  std::shared_ptr<const State> state_;
};

/// Formats a layout, such as "4x4 on mesh 2x2 as R,S(0)".
TUTTI_API std::string to_string(const Layout& layout);

struct DrawOptions {
  std::string header{};  ///< A line to print above the table.
  std::string prefix{};  ///< Printed before each rank, such as "cuda:".
};

/// Returns a text table of the ranks that hold each region of the tensor, with a final newline.
/// Throws a UsageError if the table would be too large.
TUTTI_API std::string draw(const Layout& layout, const DrawOptions& options = {});

}  // namespace tutti
