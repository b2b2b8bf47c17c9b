#include <tutti/dsl/limits.h>
#include <tutti/runtime/transfer/stream_cursor.h>

#include <algorithm>

namespace tutti {
namespace {

using CellStrides = std::array<std::int64_t, limits::dimensions + 2>;

/// A cell in one buffer. Its element at the indices (i, j, ...) is `offset + i * strides[0] +
/// j * strides[1] + ...` elements after `data`.
struct CellView {  // NOLINT(*-member-init): zeroing `strides` would take longer than a small copy
  std::byte* data = nullptr;
  DataType type = DataType::u8;
  std::int64_t offset = 0;
  CellStrides strides;
};

/// The shape of a copy, and its two ends.
struct CellCopy {  // NOLINT(*-member-init)
  int dims = 0;
  CellStrides shape;
  CellView from;
  CellView to;
};

void view_source(CellView& view, const TensorBuffer& buffer, const TransferCell& cell,
                 const TensorPiece& piece) {
  view.data = buffer.data;
  for (int dim = 0; dim < length(cell.shape); ++dim) {
    const std::int64_t stride = buffer.strides != nullptr ? buffer.strides[dim] : 0;
    view.offset += cell.start[dim] * stride;
    view.strides[dim] = stride * piece.axes[dim].step;
  }
}

void view_target(CellView& view, const TensorBuffer& buffer, const CellTarget& target,
                 const TensorPiece& piece) {
  view.data = buffer.data;
  for (int dim = 0; dim < length(target.start); ++dim)
    view.offset += target.start[dim] * buffer.strides[dim];
  for (int dim = 0; const PieceAxis& axis : piece.axes)
    view.strides[dim++] = axis.target_dim != none ? buffer.strides[axis.target_dim] : 0;
}

/// `message` has the cell's elements from number `first` on, in row-major order.
void view_message(CellView& view, std::byte* message, const TransferCell& cell,
                  std::int64_t first) {
  view.data = message;
  view.offset = -first;
  std::int64_t stride = 1;
  for (int dim = length(cell.shape) - 1; dim >= 0; stride *= cell.shape[dim--])
    view.strides[dim] = stride;
}

/// Sets the shape of the copy. Joins the dimensions that are contiguous at both ends, which keeps
/// the order of the elements. Leaves at least two dimensions.
void set_merged_shape(CellCopy& copy, const Sizes& shape) {
  CellStrides& from = copy.from.strides;
  CellStrides& to = copy.to.strides;
  for (int dim = 0; dim < length(shape); ++dim) {
    if (shape[dim] == 1) continue;
    const int last = copy.dims - 1;
    if (last >= 0 && from[last] == shape[dim] * from[dim] && to[last] == shape[dim] * to[dim])
      copy.shape[last] *= shape[dim];
    else
      copy.shape[copy.dims++] = shape[dim];
    from[copy.dims - 1] = from[dim];
    to[copy.dims - 1] = to[dim];
  }
  if (copy.dims >= 2) return;
  for (CellStrides* values : {&copy.shape, &from, &to}) {
    (*values)[1] = copy.dims == 1 ? (*values)[0] : 1;
    (*values)[0] = 1;
  }
  copy.dims = 2;
}

StridedMatrix matrix_at(const CellView& view, std::int64_t offset, int dims) {
  return {view.data != nullptr ? view.data + offset * size_of(view.type) : nullptr,
          view.strides[dims - 2], view.strides[dims - 1], view.type};
}

/// Covers the `elements` of the copy with matrices of its last two dimensions, or parts of those.
void emit_matrices(const CellCopy& copy, Interval elements, bool is_non_temporal,
                   const StreamCursor::CopySink& sink) {
  const std::int64_t columns = copy.shape[copy.dims - 1];
  const std::int64_t rows = copy.shape[copy.dims - 2];
  while (elements.size() > 0) {
    std::int64_t from = copy.from.offset;
    std::int64_t to = copy.to.offset;
    std::int64_t rest = elements.start;
    for (int dim = copy.dims - 1; rest != 0; rest /= copy.shape[dim--]) {
      from += rest % copy.shape[dim] * copy.from.strides[dim];
      to += rest % copy.shape[dim] * copy.to.strides[dim];
    }
    const std::int64_t width = std::min(elements.size(), columns - elements.start % columns);
    const std::int64_t height = width < columns ? 1
                                                : std::min(elements.size() / columns,
                                                           rows - elements.start / columns % rows);
    sink({matrix_at(copy.from, from, copy.dims), matrix_at(copy.to, to, copy.dims), height, width,
          is_non_temporal});
    elements.start += height * width;
  }
}

}  // namespace

void StreamCursor::advance(std::int64_t bytes, std::byte* message, const CopySink& sink) {
  const TransferSpec& spec = tables_->spec;
  for (std::int64_t position = 0; position < bytes;) {
    const StreamSection& section = stream_->sections[section_];
    const TransferPattern& pattern = tables_->patterns[section.pattern];
    const PatternInstance& instance = pattern.instances[instance_];
    const StreamSegment& segment = section.segments[segment_];
    const TransferCell& cell = pattern.cells[segment.cell];
    const int element_size = size_of(pattern.wire_type);
    const std::int64_t first = segment.elements.start + static_cast<std::int64_t>(done_elements_);
    const Interval elements{
        first, std::min(segment.elements.stop, first + (bytes - position) / element_size)};

    const auto set_view = [&](CellView& view, int place) {
      if (place == StreamSegment::message) {
        view.type = pattern.wire_type;
        view_message(view, message + position, cell, first);
      } else if (place == StreamSegment::source) {
        view.type = spec.sources[instance.source].type;
        view_source(view, buffers_->sources[instance.source], cell,
                    tables_->piece(instance.uses[0]));
      } else {
        const SourceUse& use = instance.uses[cell.targets[place].use];
        view.type = spec.targets[use.target].type;
        view_target(view, buffers_->targets[use.target], cell.targets[place], tables_->piece(use));
      }
    };
    CellCopy copy;
    set_view(copy.from, segment.from);
    set_view(copy.to, segment.to);
    set_merged_shape(copy, cell.shape);
    emit_matrices(copy, elements,
                  segment.to != StreamSegment::message && buffers_->has_non_temporal_targets, sink);

    position += elements.size() * element_size;
    done_elements_ += elements.size();
    if (elements.stop == segment.elements.stop) next_segment();
  }
}

void StreamCursor::next_segment() {
  const StreamSection& section = stream_->sections[section_];
  done_elements_ = 0;
  if (++segment_ < section.segments.size()) return;
  segment_ = 0;
  if (++instance_ < tables_->patterns[section.pattern].instances.size()) return;
  instance_ = 0;
  ++section_;
}

}  // namespace tutti
