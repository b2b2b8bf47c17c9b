#pragma once

#include <tutti/dsl/api.h>

#include <string>
#include <string_view>
#include <vector>

namespace tutti {

/// Ranks, laid out in a grid. Each constructor throws a UsageError that names the fault.
class TUTTI_API Mesh {
 public:
  /// `ranks` are in row-major order. With none, they count up from 0.
  explicit Mesh(std::vector<int> shape, std::vector<int> ranks = {});

  /// A shape, such as "2x4" or "4"; or the ranks as a nested list, such as "[[0,2],[1,3]]".
  static Mesh parse(std::string_view text);

  const std::vector<int>& shape() const { return shape_; }
  const std::vector<int>& ranks() const { return ranks_; }

  /// One more than its highest rank.
  int end_rank() const { return static_cast<int>(positions_.size()); }
  bool contains(int rank) const { return rank >= 0 && rank < end_rank() && positions_[rank] >= 0; }

  /// Where a rank of the mesh stands in `ranks`, and along one dimension.
  int position(int rank) const;
  int coordinate(int rank, int dim) const { return position(rank) / stride(dim) % shape_[dim]; }

  /// How far apart neighbours along `dim` stand in `ranks`.
  int stride(int dim) const { return strides_.at(dim); }

  bool operator==(const Mesh&) const = default;

 private:
  std::vector<int> shape_;
  std::vector<int> strides_;
  std::vector<int> ranks_;
  std::vector<int> positions_;  // by rank
};

/// The shorter of the forms that `Mesh::parse` reads.
TUTTI_API std::string to_string(const Mesh& mesh);

}  // namespace tutti
