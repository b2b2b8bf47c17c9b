// Mesh, the grid of ranks that a tensor is distributed over, like PyTorch's DeviceMesh.
#pragma once

#include <tutti/dsl/api.h>

#include <string>
#include <string_view>
#include <vector>

namespace tutti {

/// An n-dimensional grid of distinct ranks. The constructor and `parse` throw a UsageError for
/// invalid arguments.
class TUTTI_API Mesh {
 public:
  /// `ranks` lists the ranks in row-major order. If it is empty, the ranks are 0, 1, 2...
  explicit Mesh(std::vector<int> shape, std::vector<int> ranks = {});

  /// Parses a shape, such as "2x4" or "4", or a nested list of ranks, such as "[[0,2],[1,3]]".
  static Mesh parse(std::string_view text);

  const std::vector<int>& shape() const { return shape_; }
  const std::vector<int>& ranks() const { return ranks_; }

  /// Returns the highest rank in the mesh, plus 1.
  int end_rank() const { return static_cast<int>(positions_.size()); }
  bool contains(int rank) const { return rank >= 0 && rank < end_rank() && positions_[rank] >= 0; }

  /// Returns the index of `rank` in `ranks()`. Throws a UsageError if the rank is not in the mesh.
  int position(int rank) const;
  /// Returns the coordinate of `rank` along mesh dimension `dim`.
  int coordinate(int rank, int dim) const { return position(rank) / stride(dim) % shape_[dim]; }

  /// Returns the distance in `ranks()` between neighbors along `dim`.
  int stride(int dim) const { return strides_.at(dim); }

  bool operator==(const Mesh&) const = default;

 private:
  std::vector<int> shape_;
  std::vector<int> strides_;
  std::vector<int> ranks_;
  std::vector<int> positions_;  // indexed by rank; -1 for a rank outside the mesh
};

/// Formats a mesh for `Mesh::parse`: as a shape if its ranks are 0, 1, 2..., or else as a nested
/// list.
TUTTI_API std::string to_string(const Mesh& mesh);

}  // namespace tutti
