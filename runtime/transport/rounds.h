// A staged plan as rounds of sends and receives, for MPI and NCCL, which cannot store to a peer.
//
// Each level becomes a round: the rank's operations, and then one group of messages. An operation
// stores to a local send buffer in place of a peer's slot, and a message carries that to the slot.
// Both ends post a message in the same round, so the transport need not buffer it. The transport
// never touches the caller's memory, so a call that fails can return at once.
#pragma once

#include <tutti/runtime/common/loaded_plan.h>

#include <vector>

namespace tutti {

/// One end of a message, which carries the adjacent slots that one rank writes in one level.
struct MessageDesc {
  int peer = 0;
  /// In chunk slices, from the start of this rank's staging. The chunk slice before it is unused,
  /// so that a header can precede the data.
  int offset = 0;
  int chunks = 0;
  OpExtent extent{};   ///< In a reshard a message has one slot, and this gives its length.
  BlockedWait wait{};  ///< What to report if the message never completes.

  /// The length of its data, given the length of one chunk slice in the staging.
  std::int64_t bytes(const ChunkGeometry& geometry, const Iteration& iteration, DataType type,
                     std::int64_t slot_bytes) const {
    return geometry.has_boxes ? geometry.elements_of(extent, iteration).count * size_of(type)
                              : chunks * slot_bytes;
  }
};

struct Round {
  /// Every operand is on this rank. The index of a slot is its offset in the staging.
  std::vector<PlanOp> ops;
  std::vector<MessageDesc> sends;  ///< Those between two ranks have one order at both ends.
  std::vector<MessageDesc> receives;
};

/// The plan must have staged access, with the sender as the initiator. Rounds in which the rank has
/// nothing to do are left out, and the last round has no message.
std::vector<Round> make_rounds(const LoadedPlan& plan, int rank);

/// The chunk slices of staging that suffice for any rank's rounds.
std::int64_t round_staging_chunks(const LoadedPlan& plan);

}  // namespace tutti
