// Runs one rank's part of a transfer.
//
// Each phase runs in rounds. In round k, a rank packs slice k of each outgoing stream into its
// staging buffer, exchanges those messages with its peers, and unpacks slice k of each incoming
// stream. A slice is an equal fraction of every stream, plus a little, so the streams end together
// and the messages of a round fit the staging buffer.
//
// A transfer cannot hang. Both ends of a stream compute its slices from the same numbers, so each
// message of round k has its match in the peer's round k. A rank posts all messages of a round at
// once, and P2pEngine completes any set of matching messages. So by induction every rank finishes
// every round.
#pragma once

#include <tutti/runtime/common/backend_context.h>
#include <tutti/runtime/p2p/transfer.h>
#include <tutti/runtime/transfer/stream_cursor.h>
#include <tutti/runtime/transfer_schedule.h>

namespace tutti {

class TransferExecutor {
 public:
  /// Allocates at most `max_staging_bytes`, which must be the same on all ranks. `buffers` holds
  /// the tensors of each run, and must outlive the executor.
  TransferExecutor(const TransferSchedule& schedule, int rank, BackendContext& context,
                   std::int64_t max_staging_bytes, const TransferBuffers& buffers);

  std::int64_t staging_bytes() const { return staging_bytes_; }

  /// Returns once the targets are written. `signature` is as in MessageHeader.
  void run(BackendContext& context, std::uint64_t signature);

 private:
  /// A stream, and where its slices are staged.
  struct SlicedStream {
    StreamCursor cursor;
    int peer = 0;
    std::int64_t bytes = 0;
    std::int64_t slice_bytes = 0;
    std::int64_t staging_offset = 0;  // Of the first of `depth_` buffers for a slice.
    std::int64_t next_round = 0;      // Of the slice that the cursor is at.

    std::int64_t bytes_in(std::int64_t round) const;
  };

  struct SlicedPhase {
    std::vector<SlicedStream> sends{};
    std::vector<SlicedStream> receives{};
    std::vector<SlicedStream> local{};
    std::int64_t rounds = 0;
  };

  SlicedPhase slice_phase(const TransferPhase& phase, std::int64_t busiest_bytes,
                          std::int64_t round_bytes, const TransferBuffers& buffers);
  std::byte* slice_address(const SlicedStream& stream, std::int64_t round) const;

  void run_phase(SlicedPhase& phase, BackendContext& context, std::uint64_t signature);
  void exchange(SlicedPhase& phase, std::int64_t round, BackendContext& context,
                std::uint64_t signature);

  /// Adds the copies of a slice to the batch, unless that has been done already.
  void copy_slice(SlicedStream& stream, std::int64_t round, std::byte* message,
                  BackendContext& context);
  void flush_batch(BackendContext& context);

  TransferSchedule schedule_;
  TransferPhases streams_;
  /// The rounds that are in flight at once. A GPU packs the next round and unpacks the last one
  /// while the messages of the current one travel.
  int depth_;
  std::vector<SlicedPhase> phases_;
  std::int64_t staging_bytes_ = 0;
  std::shared_ptr<std::byte> staging_;
  std::vector<StridedCopy> batch_;
  std::vector<Transfer> messages_;
};

}  // namespace tutti
