// An execution plan in the form that executors run: with tables of its slots and boxes, and the
// totals that all ranks must agree on.
//
// The rank that lowers a plan has the LoadedPlan of all ranks. It is immutable, so ranks that are
// threads share it. A rank that is a process gets a LoadedPlan with only its own part: its levels,
// and the slots and boxes that those refer to.
#pragma once

#include <tutti/compiler/plan/execution_plan.h>
#include <tutti/runtime/common/box_cursor.h>
#include <tutti/runtime/common/byte_stream.h>
#include <tutti/runtime/common/call_args.h>
#include <tutti/runtime/common/iteration.h>
#include <tutti/runtime/common/wait_reason.h>

#include <functional>
#include <span>
#include <vector>

namespace tutti {

/// A StagingSlot, with what an executor needs to know about the operation that writes it.
struct SlotDesc {
  int owner = 0;
  int offset = 0;  ///< In chunk slices, from the start of the owner's set of slots.
  /// The offset if the plan runs as rounds (see transport/rounds.h). Those leave one chunk slice
  /// free before each message, for its header.
  int round_offset = 0;
  int writer = 0;
  int level = 0;
  int step = none;
  ChunkRange chunks{};
  std::int64_t box_elements = 0;
};

/// What all ranks know about the whole plan. Each size is the maximum over all ranks.
struct PlanSummary {
  SyncMode sync = SyncMode::signals;
  int levels = 0;
  int part_chunks = 1;
  int max_parts = 0;         ///< In an input or an output.
  int max_slot_chunks = 0;   ///< In one set of a rank's slots.
  int max_op_chunks = 1;     ///< In one operation.
  int max_level_chunks = 1;  ///< In all operations of one level.
  /// An upper bound on the staging memory of a rank's rounds, in chunk slices.
  std::int64_t max_round_chunks = 1;
  int min_planning_size = 1;   ///< See LoadedPlan::planning_size.
  bool reads_outputs = false;  ///< Some operation has an output buffer among its sources.
  bool has_boxes = false;      ///< The plan is a reshard.
};

class LoadedPlan {
 public:
  /// Returns an error message that describes a wait in terms of the schedule's steps. `step` may be
  /// `none`.
  using WaitDescriber = std::function<Diagnostic(WaitReason reason, int rank, int peer, int step)>;

  LoadedPlan(ExecutionPlan plan, WaitDescriber describer);

  /// Reads one rank's part, as `write_part` has written it.
  LoadedPlan(ByteReader& reader, WaitDescriber describer);

  void write_part(int rank, ByteWriter& writer) const;

  const PlanSummary& summary() const { return summary_; }

  /// Returns a rank's plan, with two changes. Its `slots` are empty. And the `index` of an operand
  /// refers to `slots()` if it is a slot, and otherwise to `boxes()` in a reshard.
  const RankPlan& rank(int rank) const { return ranks_[rank - first_rank_]; }

  /// Returns the slots, sorted by owner and offset.
  const std::vector<SlotDesc>& slots() const { return slots_; }
  const SlotDesc& slot(const Operand& operand) const { return slots_[operand.index]; }
  std::span<const SlotDesc> slots_of(int owner) const;

  const std::vector<BoxDesc>& boxes() const { return boxes_; }
  const std::vector<Axis>& axes() const { return axes_; }

  ChunkGeometry geometry(const CallArgs& call) const {
    const int chunks = summary_.part_chunks;
    // A reshard needs no remainder iteration, and neither does a plan whose operations cover whole
    // parts. Their chunk size is rounded up instead, and `elements_of` cuts off the excess.
    if (summary_.has_boxes || summary_.max_op_chunks == chunks)
      return {call.part_count, fast_div(call.part_count + chunks - 1, chunks), 0,
              summary_.has_boxes};
    const std::int64_t chunk_elements = fast_div(call.part_count, chunks);
    return {call.part_count, chunk_elements,
            static_cast<int>(call.part_count - chunk_elements * chunks)};
  }

  /// `op` is a PlanOp, or the SlotDesc of a slot that it writes.
  template <class Op>
  OpExtent extent(const Op& op) const {
    return {op.chunks.first, op.chunks.count,
            summary_.has_boxes ? elements_in_box(op.chunks, op.box_elements) : ElementRange{}};
  }

  /// Returns the element size, in bytes, from which to compute slice lengths. All ranks must run
  /// the same number of iterations, and an idle rank in a reshard (see CallArgs::is_idle) may not
  /// know the actual type. A reshard that may have such a rank therefore uses the size of the
  /// widest type. Any other reshard uses at least 8 bytes.
  int planning_size(DataType type) const {
    return std::max(size_of(type), summary_.min_planning_size);
  }

  /// Returns the rank that `wait` is waiting for.
  int awaited_peer(const BlockedWait& wait) const;

  /// Returns a message such as "rank 0, block 1, step 3 (r -> output[2]) waits for a message from
  /// rank 2", located at that step's line in the schedule.
  Diagnostic describe(const BlockedWait& wait) const;

 private:
  void add_slots();
  void add_boxes(const BoxTable& table);
  ElementRange elements_in_box(ChunkRange chunks, std::int64_t box_elements) const;
  const SlotDesc& awaited_slot(const BlockedWait& wait) const;

  WaitDescriber describer_;
  PlanSummary summary_;
  int first_rank_ = 0;
  std::vector<RankPlan> ranks_;
  std::vector<SlotDesc> slots_;
  std::vector<BoxDesc> boxes_;
  std::vector<Axis> axes_;
};

}  // namespace tutti
