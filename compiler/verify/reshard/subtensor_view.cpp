#include <tutti/compiler/verify/reshard/subtensor_view.h>
#include <tutti/dsl/support/index.h>

#include <utility>

namespace tutti {

SubtensorView::SubtensorView(const Layout& layout, int rank) {
  const Sizes sizes = layout.local_shape(rank);
  for (int dim = length(sizes) - 1; dim >= 0; --dim)
    add({sizes[dim], layout.shape()[dim], 1,
         [=](std::int64_t index) { return layout.global_index(rank, dim, index); }});
}

SubtensorView::SubtensorView(const Slice& slice) {
  for (int dim = length(slice.picks()) - 1; dim >= 0; --dim) {
    const Slice::Pick pick = slice.picks()[dim];
    add({pick.count, slice.source_shape()[dim], pick.step,
         [=](std::int64_t index) { return pick.start + index * pick.step; }});
  }
}

/// Adds the next outer dimension. If the view includes the whole of the previous dimension, and
/// both have a step of 1, the two are merged, so that a box may wrap around the end of the inner
/// one.
void SubtensorView::add(Dimension dimension) {
  if (!dimensions_.empty() && dimension.step == 1)
    if (const Dimension& inner = dimensions_.back();
        inner.size == inner.outer_size && inner.step == 1) {
      dimension.inner = inner.size;
      dimension.size *= inner.size;
      dimension.outer_size *= inner.size;
      dimensions_.pop_back();
    }
  dimensions_.push_back(std::move(dimension));
}

std::int64_t SubtensorView::operator[](std::int64_t element) const {
  std::int64_t outer = 0;
  for (std::int64_t unit = 1; const Dimension& dimension : dimensions_) {
    outer += dimension[element % dimension.size] * unit;
    element /= dimension.size;
    unit *= dimension.outer_size;
  }
  return outer;
}

// The function predicts each element's index in each dimension of the view, by assuming that every
// move along an axis of the box changes that index by as much as the first move does. The predicted
// indices always add up to the correct element number. So if they all stay in range, they are the
// true indices.
std::optional<Box> SubtensorView::map_box(const Box& box) const {
  for (std::int64_t unit = 1; const Dimension& dimension : dimensions_) {
    const auto index_of = [&](std::int64_t element) { return element / unit % dimension.size; };
    std::int64_t lowest = index_of(box.offset);
    std::int64_t highest = lowest;
    for (const auto [count, stride] : box.axes) {
      const std::int64_t step =
          count == 1 ? 0 : index_of(box.offset + stride) - index_of(box.offset);
      if (step != 0 && count - 1 > dimension.size / std::abs(step)) return std::nullopt;
      (step < 0 ? lowest : highest) += step * (count - 1);
      if (lowest < 0 || highest >= dimension.size) return std::nullopt;
    }
    if (dimension[highest] - dimension[lowest] != (highest - lowest) * dimension.step)
      return std::nullopt;
    unit *= dimension.size;
  }

  Box outer{.offset = (*this)[box.offset]};
  for (const auto [count, stride] : box.axes)
    if (count > 1) outer.axes.push_back({count, (*this)[box.offset + stride] - outer.offset});
  return outer;
}

}  // namespace tutti
