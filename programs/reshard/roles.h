#pragma once

#include <tutti/dsl/support/index.h>
#include <tutti/dsl/tensor/reshard.h>

#include <vector>

namespace tutti {

/// What the ranks of one end of a reshard are to each other. A rank's position in the mesh is the
/// sum of a shard, a lane, a copy and a replica.
///
/// Copies are what Partial reduces. But along a dimension that is Partial at both ends of one mesh
/// nothing need be reduced: there each lane reshards its own share.
class Roles {
 public:
  Roles(const Reshard& reshard, const Layout& end);

  const std::vector<int>& lanes() const { return lanes_; }
  const std::vector<int>& copies() const { return copies_; }
  const std::vector<int>& replicas() const { return replicas_; }

  int rank_at(int position) const { return ranks_[position]; }

  /// Its shard plus its lane, or `none` outside the mesh.
  int group_of(int rank) const { return rank < length(seats_) ? seats_[rank].group : none; }

  int replica_of(int rank) const { return seats_[rank].replica; }

 private:
  struct Seat {
    int group;

    int replica = 0;
  };

  const std::vector<int>& ranks_;
  std::vector<int> lanes_;
  std::vector<int> copies_;
  std::vector<int> replicas_;
  std::vector<Seat> seats_;  // by rank
};

}  // namespace tutti
