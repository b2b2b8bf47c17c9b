#pragma once

#include <tutti/dsl/support/index.h>
#include <tutti/dsl/tensor/box.h>
#include <tutti/dsl/tensor/layout.h>
#include <tutti/dsl/tensor/slice.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

namespace tutti {

/// A tensor that is made of some indices of each dimension of a larger one. Elements of both are
/// numbered in row-major order.
class View {
 public:
  View(const Layout& layout, int rank);
  explicit View(const Slice& slice);

  /// The larger tensor's number for an element.
  std::int64_t operator[](std::int64_t element) const;

  /// The same for a whole box, which must lie within the view. Gives nothing unless each of its
  /// axes moves every index evenly, which makes the result a box too.
  std::optional<Box> lift(const Box& box) const;

 private:
  struct Dimension {
    std::int64_t size;
    std::int64_t outer_size;
    std::int64_t step;  // between neighbours, where no gap lies between them
    std::function<std::int64_t(std::int64_t)> outer_index;
    std::int64_t inner = 1;  // the elements of the whole dimensions that have been folded into it

    std::int64_t operator[](std::int64_t index) const {
      return outer_index(index / inner) * inner + index % inner;
    }
  };

  void add(Dimension dimension);

  std::vector<Dimension> dimensions_;  // the innermost first
};

/// A rank's coordinates along the mesh dimensions of one kind, as one number.
template <class Kind>
int number_among(const Layout& layout, int rank) {
  int number = 0;
  for (int along = 0; along < length(layout.placements()); ++along)
    if (std::holds_alternative<Kind>(layout.placements()[along]))
      number = number * layout.mesh().shape()[along] + layout.mesh().coordinate(rank, along);
  return number;
}

}  // namespace tutti
