// Reshard, the specification of a change of a tensor's layout.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/tensor/layout.h>
#include <tutti/dsl/tensor/slice.h>

#include <optional>
#include <string>

namespace tutti {

/// Describes a conversion of a tensor from one layout to another, with an optional slice and
/// reshape. The constructors throw a UsageError if the shapes of the layouts and the slice do not
/// match, or if the two layouts have different Partial operations.
class TUTTI_API Reshard {
 public:
  /// `from` and `to` must have the same shape.
  Reshard(const Layout& from, const Layout& to);

  /// `to` receives the elements of `slice` in row-major order. If its shape differs from the
  /// slice's, the reshard also reshapes the tensor.
  Reshard(Layout from, Slice slice, Layout to);

  const Layout& from() const { return from_; }
  const Slice& slice() const { return slice_; }
  const Layout& to() const { return to_; }

  /// Returns the operation of the Partial placements of either layout, or nullopt if there are
  /// none.
  std::optional<Op> op() const { return from_.op() ? from_.op() : to_.op(); }

  /// Returns the highest rank in either mesh, plus 1.
  int end_rank() const;

  bool operator==(const Reshard&) const = default;

 private:
  Layout from_;
  Slice slice_;
  Layout to_;
};

/// Formats a reshard, such as "8 on mesh 4 as S(0), sliced [0:4], to 4 on mesh 4 as S(0)".
TUTTI_API std::string to_string(const Reshard& reshard);

}  // namespace tutti
