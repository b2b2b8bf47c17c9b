// What the host and the kernel share. Every pointer is to the device's memory.
#pragma once

#include <tutti/runtime/tables.h>

#include <cstddef>
#include <cstdint>

namespace tutti::cuda {

using Word = std::uint64_t;

inline constexpr int most_lanes = 512;
inline constexpr int fewest_lanes = 32;

/// Messages so far. Each count has a sector of its own, since the two have different writers.
struct FifoState {
  alignas(32) Word sent = 0;
  alignas(32) Word taken = 0;
};

/// Where a block stood when the launch was aborted.
struct Stall {
  Wait wait = Wait::nothing;
  int command = none;
};

struct alignas(32) BlockState {
  /// Its epoch, and below that its steps up to the last that signalled in this epoch.
  Word progress = 0;
  Stall stall{};
};

struct Launch {
  Dimensions dimensions{};
  const Command* commands = nullptr;
  const BlockEntry* blocks = nullptr;
  const ConnectionEntry* connections = nullptr;
  const RankEntry* ranks = nullptr;
  const int* contributions = nullptr;
  BoxTables boxes{};
  Call* calls = nullptr;  ///< By rank.
  FifoState* fifos = nullptr;
  BlockState* states = nullptr;
  std::byte* workspace = nullptr;
  Word* abort = nullptr;  ///< In the host's memory, mapped.
  std::uint64_t timeout_nanoseconds = 0;
};

/// The kernel that nvcc built. It takes a Launch.
const void* kernel_address();

}  // namespace tutti::cuda
