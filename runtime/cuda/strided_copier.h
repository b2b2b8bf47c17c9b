// Queues batches of StridedCopy on a GPU, with one kernel launch for each.
//
// The host writes a batch's table to pinned memory, and the stream copies it to the GPU before the
// kernel. The pinned memory is a ring of segments, each of which takes tables until it is full. The
// host waits only if it comes back to a segment whose tables the stream has not copied yet.
#pragma once

#include <tutti/runtime/cuda/device/strided_copy_args.h>
#include <tutti/runtime/cuda/local_rank.h>

namespace tutti::cuda {

class StridedCopier {
 public:
  /// Allocates all the memory that it needs. `local` must outlive the copier.
  explicit StridedCopier(const LocalRank& local);

  /// All batches share one table on the GPU, so the caller must order `stream` after the previous
  /// batch. The stream must not be in a graph capture.
  void launch(std::span<const StridedCopy> copies, cudaStream_t stream);

 private:
  /// Returns room for `count` entries in the current segment, after moving to the next if needed.
  std::span<TiledCopy> reserve(int count);

  const LocalRank& local_;
  int max_blocks_;
  std::vector<Event> uploaded_;  // For each segment, recorded after the upload of its last table.
  int segment_ = 0;
  int used_entries_ = 0;  // Of the current segment.
  OwnedMemory ring_;
  OwnedMemory table_;  // Freed before `ring_`, because cudaFree waits for the queued uploads.
};

}  // namespace tutti::cuda
