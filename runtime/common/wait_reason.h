// Identifies what a blocked rank is waiting for, so that a timeout can name the peer and the step.
// Both host code and kernels use this header.
#pragma once

#include <cstdint>

namespace tutti {

/// The mpi and nccl backends report an incomplete receive as `flag`, and an incomplete send as
/// `credit`.
enum class WaitReason : std::uint8_t {
  entry = 1,  ///< A peer has not reached the call's entry barrier.
  signal,     ///< A peer has not finished a level.
  flag,       ///< A slot has not been written.
  credit,     ///< A peer has not finished reading a slot that this rank must overwrite.
  exit,       ///< A peer has not finished accessing this rank's buffers.
};

/// A wait of `rank` that has not completed. LoadedPlan::describe turns it into a message.
struct BlockedWait {
  WaitReason reason = WaitReason::entry;
  int rank = 0;
  int peer = 0;      ///< Ignored for a flag, where the awaited peer is the slot's writer.
  int position = 0;  ///< For a signal, the level that waits. For a flag, the slot's offset.
};

}  // namespace tutti
