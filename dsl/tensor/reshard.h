#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/tensor/layout.h>
#include <tutti/dsl/tensor/slice.h>

#include <optional>
#include <string>

namespace tutti {

/// A tensor in one layout that is needed in another. Each constructor throws a UsageError that
/// names the fault.
class TUTTI_API Reshard {
 public:
  /// The two have one shape.
  Reshard(const Layout& from, const Layout& to);

  /// `to` gets the elements of the slice in row-major order, so another shape is a reshape.
  Reshard(Layout from, Slice slice, Layout to);

  const Layout& from() const { return from_; }
  const Slice& slice() const { return slice_; }
  const Layout& to() const { return to_; }

  /// Of the Partial placements, at either end.
  std::optional<Op> op() const { return from_.op() ? from_.op() : to_.op(); }

  /// One more than the highest rank of either mesh.
  int end_rank() const;

  bool operator==(const Reshard&) const = default;

 private:
  Layout from_;
  Slice slice_;
  Layout to_;
};

/// "8 on mesh 4 as S(0), sliced [0:4], to 4 on mesh 4 as S(0)".
TUTTI_API std::string to_string(const Reshard& reshard);

}  // namespace tutti
