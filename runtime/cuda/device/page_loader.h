// Loads a page of the plan into shared memory, and computes its operand addresses for one
// iteration. All threads of the block must call each function, and a block barrier must follow
// before any thread reads the result.
#pragma once

#include <tutti/runtime/cuda/device/block.h>

namespace tutti::cuda {

template <BlockPolicy Block>
TUTTI_DEVICE void fetch_page(Block& block, const DevicePlan& plan, int page) {
  const std::int64_t index = std::int64_t{page} * block.local_ranks() + block.local_rank();
  const auto* from = reinterpret_cast<const Vector*>(plan.pages + index * plan.page_bytes);
  auto* to = reinterpret_cast<std::byte*>(&block.shared().page);
  const int vectors = plan.page_bytes / int{sizeof(Vector)};
  TUTTI_NO_UNROLL
  for (int i = block.thread_idx(); i < vectors; i += block.block_dim()) {
    const Vector vector = block.load_vector(from[i]);
    __builtin_memcpy(__builtin_assume_aligned(to + i * sizeof vector, alignof(Vector)), &vector,
                     sizeof vector);
  }
}

/// Fills in `addresses` and `ranges` in shared memory, with one thread per operand.
/// `buffers_of(rank)` must return a rank's buffers, and `slot_address(operand, op, range)` the
/// address of a slot.
template <BlockPolicy Block, class BuffersOf, class SlotAddress>
TUTTI_DEVICE void resolve_addresses(Block& block, const DevicePlan& plan,
                                    const Iteration& iteration, DataType type, BuffersOf buffers_of,
                                    SlotAddress slot_address) {
  BlockSharedMem& shared = block.shared();
  TUTTI_NO_UNROLL
  for (unsigned i = block.thread_idx(); i < shared.page.op_count * unsigned{max_operands};
       i += block.block_dim()) {
    const DeviceOp& op = shared.page.ops[i / max_operands];
    const DeviceOperand operand = op.operands[i % max_operands];
    const ElementRange range = plan.geometry.elements_of(op.extent, iteration);
    if (i % max_operands == 0) shared.ranges[i / max_operands] = range;
    std::byte*& address = shared.addresses[i / max_operands][i % max_operands];
    if (operand.is(DeviceSpace::slot)) {
      address = slot_address(operand, op, range);
      continue;
    }
    std::int64_t element = 0;
    if (!plan.geometry.has_boxes)
      element = operand.index * plan.geometry.part_elements + range.first;
    else if (op.run_elements == 0)
      element = plan.boxes.boxes[operand.index].offset + range.first;
    const Buffers buffers = buffers_of(operand.rank);
    address =
        (operand.is(DeviceSpace::input) ? buffers.input : buffers.output) + element * size_of(type);
  }
}

}  // namespace tutti::cuda
