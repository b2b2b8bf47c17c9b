#include <tutti/tools/checkpoint/checkpoint.h>

#include <fmt/core.h>

namespace tutti::checkpoint {
namespace {

/// Only the last dimension that is cut needs checking: if its ranges start and end between bytes,
/// then so does each index of the dimensions before it.
void require_cuts_between_bytes(const Layout& layout, const ElementType& type) {
  if (type.bits % 8 == 0 || layout.elements() == 0) return;
  std::int64_t index_bits = type.bits;
  for (int dim = length(layout.shape()) - 1; dim >= 0; index_bits *= layout.shape()[dim--]) {
    std::vector<Interval> cut_ranges;
    for (const int rank : layout.mesh().ranks())
      for (const Interval range : layout.ranges(rank, dim))
        if (range.size() < layout.shape()[dim]) cut_ranges.push_back(range);
    for (const Interval range : cut_ranges)
      if (range.stop * index_bits % 8 != 0)
        throw UsageError(
            fmt::format("{} has a shard that ends inside a byte, at index {} of dimension {}",
                        to_string(layout), range.stop, dim),
            fmt::format("an element of {} has {} bits; S(d:sizes) sets the size of each shard",
                        type.name, type.bits));
    if (!cut_ranges.empty()) return;
  }
}

}  // namespace

void Checkpoint::warn(const std::string& path, std::string message, std::string help) {
  warnings.push_back({.severity = Severity::warning,
                      .place = FileLocation(path),
                      .message = std::move(message),
                      .help = std::move(help)});
}

Layout LayoutCache::get(const std::string& name, const ElementType& type, const Sizes& shape,
                        const Mesh& mesh, const std::vector<Placement>& placements) {
  const std::string key = fmt::format("{} {} {} {}", type.bits, format_sizes(shape),
                                      to_string(mesh), to_string(placements));
  if (const auto found = layouts_.find(key); found != layouts_.end()) return found->second;
  try {
    const Layout layout(shape, mesh, placements);
    if (layout.op())
      throw UsageError(to_string(placements) + " is partial, which a checkpoint cannot be",
                       "use R, S(d), S(d:sizes) or SS(d,k)");
    if (layout.elements() >= (std::int64_t{1} << 56) / type.bits)
      throw UsageError(fmt::format("shape {} is too large", format_sizes(shape)));
    require_cuts_between_bytes(layout, type);
    return layouts_.emplace(key, layout).first->second;
  } catch (const UsageError& error) {
    const Diagnostic& cause = error.diagnostics()[0];
    throw UsageError(fmt::format("tensor '{}': {}", name, cause.message), cause.help);
  }
}

Sizes row_major_strides(const Sizes& shape) {
  Sizes strides(shape.size(), 1);
  for (int dim = length(shape) - 1; dim > 0; --dim) strides[dim - 1] = strides[dim] * shape[dim];
  return strides;
}

}  // namespace tutti::checkpoint
