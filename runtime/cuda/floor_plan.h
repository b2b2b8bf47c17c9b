// Where a schedule's FIFOs, counters and scratch lie in the GPUs' memory, and the tables that say
// so to the kernel. Every process works out the same offsets, so only the slabs' addresses are
// exchanged.
#pragma once

#include <tutti/runtime/cuda/launch.h>
#include <tutti/runtime/cuda/ordering.h>

#include <span>
#include <vector>

namespace tutti::cuda {

/// A site is the ranks of one process on one GPU. It has one slab, and one launch a call.
class FloorPlan {
 public:
  /// `sites` is by rank. Ranks that are threads can write to each other's buffers.
  FloorPlan(const Script& script, std::vector<int> sites, bool are_threads);

  Kernel kernel() const { return kernel_; }
  const Dimensions& dimensions() const { return dimensions_; }
  int site_of(int rank) const { return sites_[rank]; }

  /// These two are of one stripe.
  int blocks(int site) const { return blocks_[site]; }
  std::int64_t bytes(int site) const { return bytes_[site]; }

  struct Tables {
    std::vector<Station> stations;  ///< Stripe after stripe.
    std::vector<Step> steps;
    std::vector<Prerequisite> prerequisites;
  };

  /// `slabs` is by site, as this one sees them.
  Tables tables(int site, int stripes, std::span<std::byte* const> slabs) const;

 private:
  struct Connection {
    std::int64_t credit_at = 0;  // on the sender's site, and the rest on the receiver's
    std::int64_t inbox_at = 0;
    std::int64_t slots_at = 0;
    std::int64_t slot_bytes = 0;
    bool is_direct = false;
  };

  bool is_direct(int send) const { return are_threads_ && ordering_.is_direct[send]; }
  void add_steps(const BlockEntry& block, Tables& tables) const;
  Station station(int block, int stripe, std::span<std::byte* const> slabs) const;

  const Script& script_;
  std::vector<int> sites_;
  bool are_threads_;
  Kernel kernel_;
  Dimensions dimensions_;
  Ordering ordering_;
  std::vector<RankEntry> ranks_;
  std::vector<std::int64_t> tallies_at_;  // by rank
  std::vector<Connection> connections_;
  std::vector<int> blocks_;  // these two by site
  std::vector<std::int64_t> bytes_;
};

}  // namespace tutti::cuda
