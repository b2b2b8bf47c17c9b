// Classifies the ranks of a reshard's source or target layout by what they hold.
//
// A rank's row-major position in the mesh is the sum of four offsets, each from one class of mesh
// dimensions:
//   - The shard comes from the Shard dimensions.
//   - The partial group comes from the dimensions that are Partial in both layouts, if the two have
//     the same mesh. These need no reduction: each partial group reshards its own values.
//   - The contribution comes from the other Partial dimensions. A value is the reduction of its
//     contributions.
//   - The replica comes from the Replicate dimensions.
#pragma once

#include <tutti/dsl/support/index.h>
#include <tutti/dsl/tensor/reshard.h>

#include <vector>

namespace tutti {

class MeshCoordinates {
 public:
  /// `layout` is the reshard's source or target, and must outlive this object.
  MeshCoordinates(const Reshard& reshard, const Layout& layout);

  /// Each of the next three functions returns all offsets of its class, in ascending order.
  const std::vector<int>& partial_groups() const { return partial_groups_; }
  const std::vector<int>& contributions() const { return contributions_; }
  const std::vector<int>& replicas() const { return replicas_; }

  int rank_at(int position) const { return ranks_[position]; }

  /// Returns the rank's shard key, which is its shard offset plus its partial group offset, or
  /// `none` if the rank is not in the mesh. Ranks with the same key hold replicas of, or
  /// contributions to, the same values.
  int shard_key_of(int rank) const {
    return rank < length(offsets_) ? offsets_[rank].shard_key : none;
  }

  int replica_of(int rank) const { return offsets_[rank].replica; }

 private:
  struct RankOffsets {
    int shard_key;
    int replica = 0;
  };

  const std::vector<int>& ranks_;
  std::vector<int> partial_groups_;
  std::vector<int> contributions_;
  std::vector<int> replicas_;
  std::vector<RankOffsets> offsets_;  // indexed by rank
};

}  // namespace tutti
