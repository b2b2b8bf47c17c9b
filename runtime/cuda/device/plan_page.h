// A rank's plan as the kernels read it. It is cut into pages that fit in shared memory, and a block
// fetches a page in one round trip. Most plans have one page; longer ones are streamed.
#pragma once

#include <tutti/runtime/common/iteration.h>

#include <array>
#include <cstdint>

namespace tutti::cuda {

/// Of the cuda back end. Their buffers are arguments of the kernel, which has 4 KiB for those.
inline constexpr int max_ranks = 128;
inline constexpr int max_sources = 8;
inline constexpr int max_targets = 8;
inline constexpr int max_operands = max_sources + max_targets;

enum class DeviceSpace : std::uint8_t { input, output, slot };

struct DeviceOperand {
  static constexpr int index_bits = 23;

  std::uint32_t space : 2;
  std::uint32_t rank : 7;
  /// A part; in a reshard, an index into the BoxTables; for a slot, its offset.
  std::uint32_t index : index_bits;

  constexpr bool is(DeviceSpace wanted) const { return space == static_cast<unsigned>(wanted); }
};

struct alignas(16) DeviceOp {
  OpExtent extent;
  /// 0 if every operand is contiguous. Otherwise all are contiguous in runs of this many elements.
  std::int64_t run_elements;
  int divisor;
  int source_count;
  int target_count;
  unsigned slot_mask;  ///< Bit k is set if operand k is a slot.
  /// The targets start at `max_sources`. Unused entries repeat the first target.
  std::array<DeviceOperand, max_operands> operands;
};

/// In a wait or a signal, `value` is the level. In a round, it is the offset of a message.
struct PeerSync {
  int peer;
  int value;
};

/// A level, or as much of it as fits in the page. The waits end where the signals start.
struct DeviceLevel {
  int index;
  int max_chunks;  ///< Of any of its operations.
  std::uint8_t first_op;
  std::uint8_t end_op;
  std::uint8_t first_wait;
  std::uint8_t first_signal;
  std::uint8_t end_signal;
};

/// What the rank does about one peer outside the levels.
struct PeerRole {
  std::uint32_t exit_levels : 30;  ///< It leaves once the peer has finished so many levels.
  std::uint32_t waits_for_credit : 1;
  std::uint32_t sends_credit : 1;
};

/// Only the bytes up to the last operation are stored and fetched.
struct alignas(16) PlanPage {
  static constexpr int max_levels = 32;
  static constexpr int max_syncs = 64;
  static constexpr int max_ops = 32;

  int rank;
  int level_count;
  int op_count;
  bool is_last;
  std::array<PeerRole, max_ranks> roles;  ///< The same in each of a rank's pages.
  std::array<DeviceLevel, max_levels> levels;
  std::array<PeerSync, max_syncs> syncs;
  std::array<DeviceOp, max_ops> ops;
};

}  // namespace tutti::cuda
