// Converts a staged execution plan to rounds of two-sided sends and receives, for ranks that cannot
// all store to each other's memory.
//
// Each level of the plan becomes one round: the rank's operations, followed by one group of
// messages. An operation that targets a peer's slot stores to a local send buffer instead, and a
// message carries that buffer to the slot. Both ends post a message in the same round, so the
// transport need not buffer it. Messages use only the staging pool and never the caller's buffers,
// so a failed call can return while its messages are still in flight.
//
// If a peer's staging pool is mapped, operations store straight to its slots, and a signal takes
// the place of the message.
//
// A rank's pool holds its own slots, each at its SlotDesc::round_offset, and then its send buffers.
// Offsets and sizes are counted in chunk slices. A chunk slice is the share of one chunk that an
// iteration processes.
#pragma once

#include <tutti/runtime/common/loaded_plan.h>

#include <vector>

namespace tutti {

/// One end of a message. A message carries the adjacent slots that one rank writes on one peer in
/// one level.
struct MessageDesc {
  int peer = 0;
  /// In chunk slices, from the start of this rank's staging pool. The chunk slice before the
  /// message is left free, so that a header can precede the data.
  int offset = 0;
  int chunks = 0;
  OpExtent extent{};   ///< In a reshard, a message carries one slot, and this gives its length.
  BlockedWait wait{};  ///< What to report if the message never completes.

  /// Returns the payload size. `slot_bytes` is the size of one chunk slice in the staging pool.
  std::int64_t bytes(const ChunkGeometry& geometry, const Iteration& iteration, DataType type,
                     std::int64_t slot_bytes) const {
    return geometry.has_boxes ? geometry.elements_of(extent, iteration).count * size_of(type)
                              : chunks * slot_bytes;
  }
};

struct Round {
  /// The `index` of a slot operand is its offset in a staging pool, in chunk slices. That is this
  /// rank's pool, or the mapped pool of the operand's `rank`.
  std::vector<PlanOp> ops;
  /// The messages between two ranks have the same order at both ends.
  std::vector<MessageDesc> sends;
  std::vector<MessageDesc> receives;
  /// The peers with mapped pools that this rank stores to in this round, and those that store to
  /// this rank. A peer may be listed more than once.
  std::vector<int> signals;
  std::vector<int> waits;

  bool has_messages() const { return !sends.empty() || !receives.empty(); }
};

/// Returns the rounds of `rank`. The plan must use staged access and Initiator::sender.
/// `is_mapped(peer)` says whether the two ranks have mapped each other's pools. Levels in which the
/// rank has nothing to do get no round. The last round never has messages, so it may be an extra,
/// empty one.
std::vector<Round> make_rounds(const LoadedPlan& plan, int rank,
                               const std::function<bool(int)>& is_mapped);

}  // namespace tutti
