#include <tutti/compiler/verify/reshard/view.h>
#include <tutti/dsl/support/index.h>

#include <utility>

namespace tutti {

View::View(const Layout& layout, int rank) {
  const Sizes sizes = layout.local_shape(rank);
  for (int dim = length(sizes) - 1; dim >= 0; --dim)
    add({sizes[dim], layout.shape()[dim], 1,
         [=](std::int64_t index) { return layout.global_index(rank, dim, index); }});
}

View::View(const Slice& slice) {
  for (int dim = length(slice.picks()) - 1; dim >= 0; --dim) {
    const Slice::Pick pick = slice.picks()[dim];
    add({pick.count, slice.source_shape()[dim], pick.step,
         [=](std::int64_t index) { return pick.start + index * pick.step; }});
  }
}

/// A dimension that is taken whole is folded into the next, so that a box may run across its end.
void View::add(Dimension dimension) {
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

std::int64_t View::operator[](std::int64_t element) const {
  std::int64_t outer = 0;
  for (std::int64_t unit = 1; const Dimension& dimension : dimensions_) {
    outer += dimension[element % dimension.size] * unit;
    element /= dimension.size;
    unit *= dimension.outer_size;
  }
  return outer;
}

// Let each axis move each index as its first step does. Those indices give the right number to
// every element of the box, so if they stay in range they are its true indices.
std::optional<Box> View::lift(const Box& box) const {
  for (std::int64_t unit = 1; const Dimension& dimension : dimensions_) {
    const auto index_of = [&](std::int64_t element) { return element / unit % dimension.size; };
    std::int64_t least = index_of(box.offset);
    std::int64_t most = least;
    for (const auto [count, stride] : box.axes) {
      const std::int64_t step =
          count == 1 ? 0 : index_of(box.offset + stride) - index_of(box.offset);
      if (step != 0 && count - 1 > dimension.size / std::abs(step)) return std::nullopt;
      (step < 0 ? least : most) += step * (count - 1);
      if (least < 0 || most >= dimension.size) return std::nullopt;
    }
    if (dimension[most] - dimension[least] != (most - least) * dimension.step) return std::nullopt;
    unit *= dimension.size;
  }

  Box outer{.offset = (*this)[box.offset]};
  for (const auto [count, stride] : box.axes)
    if (count > 1) outer.axes.push_back({count, (*this)[box.offset + stride] - outer.offset});
  return outer;
}

}  // namespace tutti
