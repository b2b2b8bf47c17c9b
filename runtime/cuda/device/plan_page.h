// A rank's execution plan in the form that the kernels read. The plan is split into pages that fit
// in shared memory, and a block fetches one page in a single round trip to global memory. Most
// plans have one page. Longer plans are streamed, page by page, in every iteration.
#pragma once

#include <tutti/runtime/common/iteration.h>

#include <array>
#include <cstdint>

namespace tutti::cuda {

/// The cuda backend's limit. All ranks' buffer addresses must fit in the 4 KiB of kernel arguments.
inline constexpr int max_ranks = 128;
inline constexpr int max_sources = 8;
inline constexpr int max_targets = 8;
inline constexpr int max_operands = max_sources + max_targets;

enum class DeviceSpace : std::uint8_t { input, output, slot };

struct DeviceOperand {
  static constexpr int index_bits = 23;

  std::uint32_t space : 2;
  std::uint32_t rank : 7;
  /// For an input or output, the part, or in a reshard the index into BoxTables. For a slot, its
  /// offset in chunk slices.
  std::uint32_t index : index_bits;

  constexpr bool is(DeviceSpace wanted) const { return space == static_cast<unsigned>(wanted); }
};

/// The device form of a PlanOp.
struct alignas(16) DeviceOp {
  OpExtent extent;
  /// 0 if every operand is contiguous. For a strided operation, the length of the runs in which all
  /// operands are contiguous.
  std::int64_t run_elements;
  int divisor;
  int source_count;
  int target_count;
  unsigned slot_mask;  ///< Bit k is set if operand k is a slot.
  /// The sources start at index 0, and the targets at `max_sources`. Unused entries repeat the
  /// first target.
  std::array<DeviceOperand, max_operands> operands;
};

/// A wait for a peer, or a signal to a peer. `value` is the level. In a round, `value` is instead
/// the staging offset of a message.
struct PeerSync {
  int peer;
  int value;
};

/// A level, or the part of a level that fits in one page. Its waits are `syncs[first_wait,
/// first_signal)`, and its signals are `syncs[first_signal, end_signal)`.
struct DeviceLevel {
  int index;
  int max_chunks;  ///< The largest chunk count among its operations.
  std::uint8_t first_op;
  std::uint8_t end_op;
  std::uint8_t first_wait;
  std::uint8_t first_signal;
  std::uint8_t end_signal;
};

/// How the rank synchronizes with one peer outside the levels: its exit wait and its credits.
struct PeerRole {
  /// The rank may exit once the peer has finished this many levels of the last iteration. 0 means
  /// no exit wait.
  std::uint32_t exit_levels : 30;
  std::uint32_t waits_for_credit : 1;
  std::uint32_t sends_credit : 1;
};

/// `ops` must stay the last member: pages are stored and fetched without its unused tail.
struct alignas(16) PlanPage {
  static constexpr int max_levels = 32;
  static constexpr int max_syncs = 64;
  static constexpr int max_ops = 32;

  int rank;
  int level_count;
  int op_count;
  bool is_last;
  std::array<PeerRole, max_ranks> roles;  ///< Indexed by peer. The same in all of a rank's pages.
  std::array<DeviceLevel, max_levels> levels;
  std::array<PeerSync, max_syncs> syncs;
  std::array<DeviceOp, max_ops> ops;
};

}  // namespace tutti::cuda
