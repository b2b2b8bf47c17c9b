#pragma once

#include <cstdint>

namespace tutti {

/// What a rank that cannot continue is waiting for. The kernels include this too.
enum class WaitReason : std::uint8_t {
  entry = 1,  ///< A peer has not entered the call.
  signal,     ///< A peer has not finished a level.
  flag,       ///< A slot has not been written.
  credit,     ///< A peer has not finished with a slot.
  exit,       ///< A peer has not finished with this rank's buffers.
};

struct BlockedWait {
  WaitReason reason = WaitReason::entry;
  int rank = 0;
  int peer = 0;      ///< Unused for a flag, whose slot has one writer.
  int position = 0;  ///< For a signal, the level that waits. For a flag, the slot's offset.
};

}  // namespace tutti
