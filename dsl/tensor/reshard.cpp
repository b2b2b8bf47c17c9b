#include <tutti/dsl/error.h>
#include <tutti/dsl/support/text.h>
#include <tutti/dsl/tensor/partition.h>
#include <tutti/dsl/tensor/reshard.h>

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tutti {
namespace {

Layout require_same_shape(const Layout& from, const Layout& to) {
  if (from.shape() != to.shape())
    throw UsageError(fmt::format("a reshard cannot turn shape {} into {}",
                                 format_sizes(from.shape()), format_sizes(to.shape())),
                     "to reshape it too, pass a Slice, which may select the whole tensor");
  return to;
}

}  // namespace

Reshard::Reshard(const Layout& from, const Layout& to)
    : Reshard(from, Slice(from.shape()), require_same_shape(from, to)) {}

Reshard::Reshard(Layout from, Slice slice, Layout to)
    : from_(std::move(from)), slice_(std::move(slice)), to_(std::move(to)) {
  if (slice_.source_shape() != from_.shape())
    throw UsageError(fmt::format("the slice is for shape {}, but the tensor has {}",
                                 format_sizes(slice_.source_shape()), format_sizes(from_.shape())));
  if (const std::int64_t taken = count_elements(slice_.shape()); taken != to_.elements())
    throw UsageError(fmt::format("cannot reshape {} to {}: it has {}, not {}",
                                 format_sizes(slice_.shape()), format_sizes(to_.shape()),
                                 pluralize(taken, "element"), to_.elements()));
  if (to_.op() && (op() != to_.op() || summed_copies(from_) > 1 || summed_copies(to_) > 1))
    throw UsageError(fmt::format("{} to {} mixes operations, which a Partial target does not allow",
                                 to_string(from_.placements()), to_string(to_.placements())),
                     "reshard it in two steps, through a layout with no Partial");
}

int Reshard::end_rank() const { return std::max(from_.mesh().end_rank(), to_.mesh().end_rank()); }

std::string to_string(const Reshard& reshard) {
  const Slice& slice = reshard.slice();
  return fmt::format("{}{} to {}", to_string(reshard.from()),
                     slice.keeps_all() ? "" : fmt::format(", sliced [{}],", to_string(slice)),
                     to_string(reshard.to()));
}

}  // namespace tutti
