#pragma once

#include <tutti/runtime/pass.h>

#include <utility>

namespace tutti {

/// Measures out a workspace, one piece after the other.
class OffsetAllocator {
 public:
  static constexpr std::int64_t alignment = 128;  // a GPU's cache line

  std::int64_t bytes() const { return end_; }

  /// Gives its offset.
  std::int64_t take(std::int64_t bytes) {
    return std::exchange(end_, end_ + round_up(bytes, alignment));
  }

  /// Sets where its stage and its scratch are.
  void place(RankEntry& rank, std::int64_t slice_bytes) {
    rank.stage_at = take(rank.stage_chunks * (rank.always_staged ? slice_bytes : chunk_alignment));
    rank.scratch_at = take(rank.scratch_chunks * slice_bytes);
  }

 private:
  std::int64_t end_ = 0;
};

}  // namespace tutti
