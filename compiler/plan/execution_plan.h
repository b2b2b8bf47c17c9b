// The execution plan: what tutti's runtime runs in place of a schedule's steps.
//
// A rank's plan is a list of levels. In each level the rank waits for some peers, runs operations
// that are independent of each other, and signals some peers. An operation is one-sided: it reduces
// several sources and stores the result to several targets, each on this rank or on a peer.
//
// A call runs the plan once for each slice of the chunks; one such run is an iteration. Iterations
// touch disjoint bytes of the input and the output. They reuse the staging slots, which are the
// runtime's own buffers for data in transit. The runtime keeps several sets of slots and uses them
// in turn. A rank that has read a slot tells the slot's writer so with a message called a credit,
// after which the slot may be written again.
//
// This header is plain data. compiler/lower_to_plan.h makes a plan, verify/plan/verify_plan.h
// checks it, and docs/execution-plan.md explains it.
#pragma once

#include <tutti/dsl/collective.h>
#include <tutti/dsl/support/index.h>

#include <array>
#include <climits>
#include <cstdint>
#include <string_view>
#include <vector>

namespace tutti {

enum class AccessMode : std::uint8_t {
  direct,  ///< A rank may read and write its peers' input and output.
  staged,  ///< A rank touches only its own input and output. Data crosses in staging slots.
};

inline constexpr std::array<std::string_view, 2> access_mode_names{"direct", "staged"};

constexpr std::string_view name(AccessMode mode) {
  return access_mode_names[static_cast<int>(mode)];
}

enum class SyncMode : std::uint8_t {
  /// A rank signals a peer after a level, and the peer waits for that signal. Every call starts
  /// with an entry barrier: a rank runs no operation until its peers have entered the call, and
  /// so have finished the previous one.
  signals,
  /// Every store to a slot carries a flag, which the slot's owner polls (NCCL's LL protocol). There
  /// is no signal and no entry barrier, so only credits protect a slot from one call to the next.
  /// This mode needs staged access, and only a slot's owner may read the slot.
  flags,
};

/// The rank that moves the data of a hop. A hop is the transfer of one value over one link.
enum class Initiator : std::uint8_t {
  /// The sender stores to the receiver's memory. With direct access, the receiver still loads a
  /// sender's input chunk itself, unless that chunk goes unchanged into the receiver's output. This
  /// suits NVLink, where a store does not wait for a reply.
  sender,
  /// With direct access, the receiver loads every input chunk that it needs, and the sender stores
  /// only computed values. With staged access, the sender fills one slot of its own and all its
  /// receivers load from that. This suits CPUs, where it saves copies.
  receiver,
};

struct LoweringOptions {
  AccessMode access = AccessMode::staged;
  SyncMode sync = SyncMode::signals;
  Initiator initiator = Initiator::sender;
  int max_sources = INT_MAX;  ///< The limit for one operation; at least 2.
  int max_targets = INT_MAX;  ///< The limit for one operation; at least 2.

  auto operator<=>(const LoweringOptions&) const = default;
};

enum class MemorySpace : std::uint8_t { input, output, slot };

inline constexpr std::array<std::string_view, 3> memory_space_names{"input", "output", "slot"};

constexpr std::string_view name(MemorySpace space) {
  return memory_space_names[static_cast<int>(space)];
}

/// A source or a target of an operation.
struct Operand {
  MemorySpace space = MemorySpace::input;
  int rank = 0;
  int index = 0;  ///< A part of that rank's input or output, or one of that rank's slots.

  auto operator<=>(const Operand&) const = default;
};

/// Consecutive chunks of a part, which the plan treats as one. In one plan, two ranges are either
/// equal or disjoint.
struct ChunkRange {
  int first = 0;
  int count = 1;

  auto operator<=>(const ChunkRange&) const = default;
};

/// `targets = ((sources[0] + sources[1]) + sources[2]) + ...`, where `+` is the call's reduction.
/// With no source, the result is the reduction's identity. Each element is read from all sources
/// before it is written to any target, so a target may be a source.
struct PlanOp {
  ChunkRange chunks{};  ///< The same range in every part that an operand names.
  std::vector<Operand> sources{};
  std::vector<Operand> targets{};
  int divisor = 1;  ///< If the call's reduction is avg, the result is divided by this.
  /// In a reshard, whose parts are boxes of different sizes: the number of elements in each box
  /// that the operation accesses, directly or through a slot. In any other collective, 0.
  std::int64_t box_elements = 0;
};

/// Waits until `peer` has finished its level `level` of the same iteration. A level waits only for
/// lower levels, which rules out deadlock.
struct PlanWait {
  int peer = 0;
  int level = 0;
  int step = none;  ///< For error messages: the StepGraph node that receives the data, or `none`.
};

struct PlanLevel {
  int index = 0;  ///< All ranks share one numbering. A rank omits levels with no operation.
  std::vector<PlanWait> waits{};  ///< Done before the operations; at most one for each peer.
  std::vector<PlanOp> ops{};
  std::vector<int> signals{};  ///< The peers to signal after the operations.
};

/// Staging memory for one slice of each of `chunks` chunks. Sizes and offsets of slots are counted
/// in chunk slices, where a chunk slice is the share of one chunk that an iteration processes.
/// Exactly one operation writes the slot in each iteration.
struct StagingSlot {
  int offset = 0;  ///< In chunk slices, from the start of the rank's set of slots.
  int chunks = 1;
  int writer = 0;   ///< The rank of the operation that writes it.
  int step = none;  ///< For error messages, as in PlanWait.
};

struct RankPlan {
  std::vector<PlanLevel> levels{};  ///< Sorted by index.
  /// Done after the last iteration. These waits keep the rank in the call until its peers have
  /// finished accessing its input and output.
  std::vector<PlanWait> exit_waits{};
  /// Sorted by offset. The slots that one rank writes in one level are adjacent.
  std::vector<StagingSlot> slots{};
  /// The peers that read a slot which this rank writes. Before this rank starts an iteration, each
  /// must have finished the last iteration that used the same set of slots.
  std::vector<int> credit_waits{};
  /// The peers that this rank sends a credit to when it has finished an iteration.
  std::vector<int> credit_signals{};

  /// Returns the size of one set of this rank's slots, in chunk slices.
  int slot_chunks() const { return slots.empty() ? 0 : slots.back().offset + slots.back().chunks; }
};

struct ExecutionPlan {
  /// Gives the parts of each rank's buffers, the chunks of a part, and the in-place mode.
  Collective collective;
  LoweringOptions options{};
  int levels = 0;                 ///< One more than the largest level index.
  std::vector<RankPlan> ranks{};  ///< Indexed by rank.
};

}  // namespace tutti
