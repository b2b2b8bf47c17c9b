// A rank's execution plan in the form that the kernels read. The plan is split into pages that fit
// in shared memory, and a block fetches one page in a single round trip to global memory. Most
// plans have one page. Longer plans are streamed, page by page, in every iteration.
#pragma once

#include <tutti/runtime/common/iteration.h>

#include <array>
#include <cstdint>

namespace tutti::cuda {

/// The most ranks that the cuda backend supports. All ranks' buffer addresses must fit in the 4 KiB
/// of kernel arguments.
inline constexpr int max_ranks = 128;
inline constexpr int max_sources = 8;
inline constexpr int max_targets = 8;
inline constexpr int max_operands = max_sources + max_targets;

enum class DeviceSpace : std::uint8_t { input, output, slot };

struct DeviceOperand {
  static constexpr int index_bits = 23;

  std::uint32_t space : 2;
  std::uint32_t rank : 7;
  /// For an input or output, the index of a part, or in a reshard an index into BoxTables::boxes.
  /// For a slot, its offset in units of DevicePlan::slot_bytes.
  std::uint32_t index : index_bits;

  constexpr bool is(DeviceSpace wanted) const { return space == static_cast<unsigned>(wanted); }
};

/// The device form of a PlanOp.
struct alignas(16) DeviceOp {
  OpExtent extent;
  /// 0 if every operand is contiguous. Otherwise the operation is strided, and this is the length
  /// of the rows that are contiguous in every operand.
  std::int64_t run_elements;
  int divisor;
  int source_count;
  int target_count;
  unsigned slot_mask;  ///< Bit k is set if operand k is a slot.
  /// The sources start at index 0, and the targets at `max_sources`. Unused entries repeat the
  /// first target, so that a kernel can process all entries without checking the counts.
  std::array<DeviceOperand, max_operands> operands;
};

/// A wait for a peer, or a signal to a peer. `value` is the index of the level whose end is awaited
/// or signaled. In the round kernel, a PeerSync instead stands for a message that is received or
/// sent, and `value` is that message's offset in the staging pool.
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

/// How the rank synchronizes with one peer, apart from the waits and signals of its levels.
/// simple_kernel.h explains exit waits and credits.
struct PeerRole {
  /// The rank may exit once the peer has finished this many levels of the last iteration. 0 means
  /// that the rank need not wait for this peer.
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
