// Divides a copy of a box between two strided arrays into runs, which are contiguous in both.
#pragma once

#include <tutti/dsl/tensor/sizes.h>

#include <algorithm>

namespace tutti::checkpoint {

class StridedRuns {
 public:
  /// The strides are in elements of `bits` each. Every run must start and end between bytes.
  StridedRuns(const Sizes& shape, const Sizes& from_strides, const Sizes& to_strides, int bits) {
    for (std::size_t dim = 0; dim < shape.size(); ++dim)
      if (shape[dim] > 1) axes_.push_back({shape[dim], from_strides[dim], to_strides[dim]});
    std::ranges::sort(axes_, std::greater{}, &Axis::to_stride);
    std::int64_t run = 1;
    for (; !axes_.empty() && axes_.back().from_stride == run && axes_.back().to_stride == run;
         axes_.pop_back())
      run *= axes_.back().count;
    run_bytes_ = run * bits / 8;
    for (Axis& axis : axes_) {
      axis.from_stride = axis.from_stride * bits / 8;
      axis.to_stride = axis.to_stride * bits / 8;
    }
  }

  std::int64_t run_bytes() const { return run_bytes_; }
  bool is_one_run() const { return axes_.empty(); }

  /// Calls `visit(from, to)` with the offsets of each run, in bytes.
  template <class Visit>
  void for_each(const Visit& visit) const {
    if (axes_.empty()) return visit(0, 0);
    const Axis inner = axes_.back();
    Sizes index(axes_.size() - 1);
    for (std::int64_t from = 0, to = 0;;) {
      for (std::int64_t i = 0; i < inner.count; ++i)
        visit(from + i * inner.from_stride, to + i * inner.to_stride);
      auto dim = std::ssize(index) - 1;
      for (; dim >= 0 && index[dim] == axes_[dim].count - 1; index[dim--] = 0) {
        from -= index[dim] * axes_[dim].from_stride;
        to -= index[dim] * axes_[dim].to_stride;
      }
      if (dim < 0) return;
      ++index[dim];
      from += axes_[dim].from_stride;
      to += axes_[dim].to_stride;
    }
  }

 private:
  struct Axis {
    std::int64_t count;
    std::int64_t from_stride;
    std::int64_t to_stride;
  };

  std::vector<Axis> axes_;  // Outermost first.
  std::int64_t run_bytes_ = 0;
};

}  // namespace tutti::checkpoint
