// An execution plan, together with the tables and totals that every executor derives from it. A
// LoadedPlan is immutable, so ranks that are threads share one.
#pragma once

#include <tutti/compiler/plan/execution_plan.h>
#include <tutti/runtime/common/box_cursor.h>
#include <tutti/runtime/common/call_args.h>
#include <tutti/runtime/common/iteration.h>
#include <tutti/runtime/common/wait_reason.h>

#include <functional>
#include <vector>

namespace tutti {

class LoadedPlan {
 public:
  /// Returns an error message that describes a wait in terms of the schedule's steps. `step` may be
  /// `none`.
  using WaitDescriber = std::function<Diagnostic(WaitReason reason, int rank, int peer, int step)>;

  LoadedPlan(ExecutionPlan plan, WaitDescriber describer);

  const ExecutionPlan& plan() const { return plan_; }
  const RankPlan& rank(int rank) const { return plan_.ranks[rank]; }

  /// These return the largest number of chunks in one set of a rank's slots, in one operation, and
  /// in all operations of one level, respectively. Each is the maximum over all ranks.
  int max_slot_chunks() const { return max_slot_chunks_; }
  int max_op_chunks() const { return max_op_chunks_; }
  int max_level_chunks() const { return max_level_chunks_; }

  /// Returns whether any operation has an output buffer among its sources.
  bool reads_outputs() const { return reads_outputs_; }

  /// Returns whether the plan is a reshard.
  bool has_boxes() const { return !first_boxes_.empty(); }
  const std::vector<BoxDesc>& boxes() const { return boxes_; }
  const std::vector<Axis>& axes() const { return axes_; }

  /// Returns the index into `boxes()` of an operand in a reshard's input or output.
  int box_index(const Operand& operand) const {
    return first_boxes_[2 * operand.rank + (operand.space == MemorySpace::output ? 1 : 0)] +
           operand.index;
  }

  ChunkGeometry geometry(const CallArgs& call) const {
    const int chunks = plan_.collective.config().chunks;
    // A reshard needs no remainder iteration, and neither does a plan whose operations cover whole
    // parts. Their chunk size is rounded up instead, and `elements_of` cuts off the excess.
    if (has_boxes() || max_op_chunks_ == chunks)
      return {call.part_count, fast_div(call.part_count + chunks - 1, chunks), 0, has_boxes()};
    const std::int64_t chunk_elements = fast_div(call.part_count, chunks);
    return {call.part_count, chunk_elements,
            static_cast<int>(call.part_count - chunk_elements * chunks)};
  }

  OpExtent extent(const PlanOp& op) const {
    return {op.chunks.first, op.chunks.count, has_boxes() ? elements_in_box(op) : ElementRange{}};
  }

  /// Returns the element size, in bytes, from which to compute slice lengths. All ranks must run
  /// the same number of iterations, and an idle rank in a reshard (see CallArgs::is_idle) may not
  /// know the actual type. A reshard that may have such a rank therefore uses the size of the
  /// widest type. Any other reshard uses at least 8 bytes.
  int planning_size(DataType type) const { return std::max(size_of(type), min_planning_size_); }

  /// Returns the rank that `wait` is waiting for.
  int awaited_peer(const BlockedWait& wait) const;

  /// Returns a message such as "rank 0, block 1, step 3 (r -> output[2]) waits for a message from
  /// rank 2", located at that step's line in the schedule.
  Diagnostic describe(const BlockedWait& wait) const;

 private:
  void add_boxes();
  ElementRange elements_in_box(const PlanOp& op) const;
  const StagingSlot& awaited_slot(const BlockedWait& wait) const;

  ExecutionPlan plan_;
  WaitDescriber describer_;
  int max_slot_chunks_ = 0;
  int max_op_chunks_ = 1;
  int max_level_chunks_ = 1;
  bool reads_outputs_ = false;
  int min_planning_size_ = 1;
  std::vector<BoxDesc> boxes_;
  std::vector<Axis> axes_;
  // Indices into `boxes_`: entry 2r is the first input box of rank r, and entry 2r + 1 its first
  // output box.
  std::vector<int> first_boxes_;
};

}  // namespace tutti
