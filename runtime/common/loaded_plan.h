// An execution plan together with the tables and totals that every executor derives from it. It
// is immutable, so ranks that are threads share one.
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
  /// Words a wait in the terms of the schedule's steps. `step` may be `none`.
  using WaitDescriber = std::function<Diagnostic(WaitReason reason, int rank, int peer, int step)>;

  LoadedPlan(ExecutionPlan plan, WaitDescriber describer);

  const ExecutionPlan& plan() const { return plan_; }
  const RankPlan& rank(int rank) const { return plan_.ranks[rank]; }

  int max_slot_chunks() const { return max_slot_chunks_; }    ///< Of one rank's set of slots.
  int max_op_chunks() const { return max_op_chunks_; }        ///< Of one operation.
  int max_level_chunks() const { return max_level_chunks_; }  ///< Of one rank's level.
  bool reads_outputs() const { return reads_outputs_; }

  bool has_boxes() const { return !first_boxes_.empty(); }
  const std::vector<BoxDesc>& boxes() const { return boxes_; }
  const std::vector<Axis>& axes() const { return axes_; }

  /// For an operand in a reshard's input or output, an index into `boxes`.
  int box_index(const Operand& operand) const {
    return first_boxes_[2 * operand.rank + (operand.space == MemorySpace::output ? 1 : 0)] +
           operand.index;
  }

  ChunkGeometry geometry(const CallArgs& call) const {
    const int chunks = plan_.collective.config().chunks;
    // Operations on whole parts or on boxes take the remainder along with the rest.
    if (has_boxes() || max_op_chunks_ == chunks)
      return {call.part_count, fast_div(call.part_count + chunks - 1, chunks), 0, has_boxes()};
    const std::int64_t chunk_elements = fast_div(call.part_count, chunks);
    return {call.part_count, chunk_elements,
            static_cast<int>(call.part_count - chunk_elements * chunks)};
  }

  OpExtent extent(const PlanOp& op) const {
    return {op.chunks.first, op.chunks.count, has_boxes() ? elements_in_box(op) : ElementRange{}};
  }

  /// The element size from which to compute slices. All ranks must count the same iterations, and
  /// a rank that is idle in a reshard does not know the type, so a reshard assumes the widest.
  int planning_size(DataType type) const { return size_of(has_boxes() ? DataType::f64 : type); }

  /// The rank that the wait is for.
  int awaited_peer(const BlockedWait& wait) const;

  /// "rank 0, block 1, step 3 (r -> output[2]) waits for a message from rank 2", at that step's
  /// line.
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
  std::vector<BoxDesc> boxes_;
  std::vector<Axis> axes_;
  std::vector<int> first_boxes_;  // For each rank, of its input and then of its output.
};

}  // namespace tutti
