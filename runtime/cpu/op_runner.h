// Runs the operations of one call on the host: it finds the address of each operand, cuts a
// reshard's boxes into rows, and calls ReduceCopy.
#pragma once

#include <tutti/runtime/common/loaded_plan.h>
#include <tutti/runtime/cpu/reduce_copy.h>

#include <array>
#include <cstring>

namespace tutti::cpu {

/// The most sources of an operation on the host, and the most targets.
inline constexpr int max_operands = 32;

constexpr LoweringOptions host_lowering(AccessMode access, SyncMode sync, Initiator initiator) {
  return {access, sync, initiator, max_operands, max_operands};
}

class OpRunner {
 public:
  OpRunner(const LoadedPlan& plan, const CallArgs& call, InstructionSet instruction_set)
      : plan_(plan),
        geometry_(plan.geometry(call)),
        reduce_copy_(call.type, call.op, instruction_set),
        element_bytes_(size_of(call.type)),
        is_non_temporal_(call.output_bytes >= min_non_temporal_bytes && !plan.reads_outputs()),
        is_plain_(!geometry_.has_boxes && !is_non_temporal_ && call.op != Op::avg) {}

  const ChunkGeometry& geometry() const { return geometry_; }

  /// `buffers_of(rank)` gives a rank's buffers. `slot_address(operand, bytes)` gives the address of
  /// a slot that holds so many bytes in this iteration.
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

    // A small call is mostly these two kinds of operation, and their set-up is much of its time.
    if (is_plain_ && op.targets.size() == 1 && op.sources.size() == 1)
      return void(std::memmove(address(op.targets[0]), address(op.sources[0]), bytes));
    if (is_plain_ && op.targets.size() == 1 && op.sources.size() == 2)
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
  /// The sources and then the targets.
  using Operands = std::array<Rows, 2 * max_operands>;

  /// A larger output does not stay in the caches anyway.
  static constexpr std::int64_t min_non_temporal_bytes = 16 << 20;

  void run_rows(const PlanOp& op, const Operands& operands, std::int64_t width,
                std::int64_t rows) const {
    reduce_copy_.run({operands.data(), op.sources.size()},
                     {operands.data() + op.sources.size(), op.targets.size()}, width, rows,
                     op.divisor);
  }

  /// `bases` has the start of each slot, and of each box's local tensor.
  void run_boxes(const PlanOp& op, ElementRange range, const Operands& bases) const;

  const LoadedPlan& plan_;
  ChunkGeometry geometry_;
  ReduceCopy reduce_copy_;
  int element_bytes_;
  bool is_non_temporal_;
  bool is_plain_;  // There is no box, no non-temporal store and no division.
};

}  // namespace tutti::cpu
