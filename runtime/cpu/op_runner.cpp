#include <tutti/runtime/cpu/op_runner.h>

#include <algorithm>

namespace tutti::cpu {

void OpRunner::run_boxes(const PlanOp& op, ElementRange range, const Operands& bases) const {
  const BoxTables tables{plan_.boxes().data(), plan_.axes().data()};
  const int sources = length(op.sources);
  const int count = sources + length(op.targets);
  std::array<BoxCursor, 2 * max_operands> cursors;
  Operands operands;

  // Each pass of this loop processes the largest block of rows that has a constant pitch in every
  // operand.
  for (std::int64_t done = 0; done < range.count;) {
    const std::int64_t remaining = range.count - done;
    std::int64_t width = remaining;
    for (int i = 0; i < count; ++i) {
      const Operand& operand = i < sources ? op.sources[i] : op.targets[i - sources];
      cursors[i] = operand.space == MemorySpace::slot
                       ? BoxCursor{done, remaining}
                       : tables.locate(operand.index, range.first + done);
      width = std::min(width, cursors[i].contiguous);
    }
    std::int64_t rows = remaining / width;
    for (int i = 0; i < count; ++i) {
      const BoxCursor& cursor = cursors[i];
      const bool uses_whole_rows = cursor.contiguous == width;
      rows = std::min(rows, uses_whole_rows ? cursor.rows : cursor.contiguous / width);
      operands[i] = {bases[i].first + cursor.offset * element_bytes_,
                     (uses_whole_rows ? cursor.pitch : width) * element_bytes_,
                     bases[i].is_non_temporal};
    }
    run_rows(op, operands, width * element_bytes_, rows);
    done += rows * width;
  }
}

}  // namespace tutti::cpu
