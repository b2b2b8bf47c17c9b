// Runs the plan operations of one call on the host. OpRunner computes the address of each operand,
// splits a reshard's boxes into rows, and calls ReduceCopy. It does no synchronization.
#pragma once

#include <tutti/runtime/common/loaded_plan.h>
#include <tutti/runtime/cpu/reduce_copy.h>

#include <array>
#include <cstring>

namespace tutti::cpu {

/// The maximum number of sources of one operation on the host, and also of targets.
inline constexpr int max_operands = 32;

constexpr LoweringOptions host_lowering(AccessMode access, SyncMode sync, Initiator initiator) {
  return {access, sync, initiator, max_operands, max_operands};
}

class OpRunner {
 public:
  OpRunner(const LoadedPlan& plan, const CallArgs& call, InstructionSet instruction_set)
      : plan_(plan),
        geometry_(plan.geometry(call)),
        reduce_copy_(call.type, call.op, instruction_set, call.accumulates_in_f32),
        element_bytes_(size_of(call.type)),
        is_non_temporal_(call.output_bytes >= min_non_temporal_bytes &&
                         !plan.summary().reads_outputs),
        allows_fast_path_(!geometry_.has_boxes && !is_non_temporal_ && call.op != Op::avg) {}

  const ChunkGeometry& geometry() const { return geometry_; }

  /// Runs `op` on the slice of `iteration`. `buffers_of(rank)` must return a rank's buffers.
  /// `slot_address(operand, bytes)` must return the address of the slot `operand`, where `bytes` is
  /// the amount of data that the slot holds in this iteration.
  template <class BuffersOf, class SlotAddress>
  [[gnu::always_inline]] void run(const PlanOp& op, const Iteration& iteration,
                                  BuffersOf buffers_of, SlotAddress slot_address) const {
    const ElementRange range = geometry_.elements_of(plan_.extent(op), iteration);
    if (range.count == 0) return;
    const std::int64_t bytes = range.count * element_bytes_;

    const std::int64_t first = geometry_.has_boxes ? 0 : range.first;
    const std::int64_t part_elements = geometry_.has_boxes ? 0 : geometry_.part_elements;
    const auto address = [&](const Operand& operand) -> std::byte* {
      if (operand.space == MemorySpace::slot) return slot_address(operand, bytes);
      const Buffers& buffers = buffers_of(operand.rank);
      return (operand.space == MemorySpace::output ? buffers.output : buffers.input) +
             (operand.index * part_elements + first) * element_bytes_;
    };

    // Fast paths for a plain copy and a two-source reduction. Small calls consist mostly of these,
    // and the general path's setup would be much of their time. Two sources round only once, so
    // accumulation in f32 would give the same result.
    if (allows_fast_path_ && op.targets.size() == 1 && op.sources.size() == 1)
      return void(std::memmove(address(op.targets[0]), address(op.sources[0]), bytes));
    if (allows_fast_path_ && op.targets.size() == 1 && op.sources.size() == 2)
      return reduce_copy_.combine(address(op.targets[0]), address(op.sources[0]),
                                  address(op.sources[1]), bytes);

    Operands operands;
    Rows* next = operands.data();
    for (const Operand& source : op.sources) *next++ = {address(source), 0, false};
    for (const Operand& target : op.targets)
      *next++ = {address(target), 0, is_non_temporal_ && target.space == MemorySpace::output};
    if (geometry_.has_boxes) return run_boxes(op, range, operands);
    run_rows(op, operands, bytes, 1);
  }

 private:
  /// The sources, followed by the targets.
  using Operands = std::array<Rows, 2 * max_operands>;

  /// An output of at least this size does not stay in the caches anyway, so copies to it use
  /// non-temporal stores, unless the plan reads the output again.
  static constexpr std::int64_t min_non_temporal_bytes = 16 << 20;

  void run_rows(const PlanOp& op, const Operands& operands, std::int64_t width,
                std::int64_t rows) const {
    reduce_copy_.run({operands.data(), op.sources.size()},
                     {operands.data() + op.sources.size(), op.targets.size()}, width, rows,
                     op.divisor);
  }

  /// Runs an operation of a reshard. `bases` holds the start of each slot operand, and the start of
  /// the local tensor for each box operand.
  void run_boxes(const PlanOp& op, ElementRange range, const Operands& bases) const;

  const LoadedPlan& plan_;
  ChunkGeometry geometry_;
  ReduceCopy reduce_copy_;
  int element_bytes_;
  bool is_non_temporal_;
  bool allows_fast_path_;  // The call has no boxes, non-temporal stores or division.
};

}  // namespace tutti::cpu
