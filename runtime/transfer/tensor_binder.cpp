#include <tutti/dsl/limits.h>
#include <tutti/runtime/transfer/match.h>
#include <tutti/runtime/transfer/tensor_binder.h>

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <unordered_map>

namespace tutti {
namespace {

/// Targets that are larger than this together would only evict the staging buffers from the cache.
constexpr std::int64_t min_non_temporal_bytes = 8 << 20;

/// Returns the number of elements from the first of a tensor to its last, or nullopt if its strides
/// are invalid.
std::optional<std::int64_t> span_in_elements(const Sizes& shape, const Sizes& strides) {
  if (strides.size() != shape.size()) return std::nullopt;
  std::int64_t span = 1;
  for (int dim = 0; dim < length(shape); ++dim) {
    if (strides[dim] < 0 || strides[dim] > limits::transfer_elements / shape[dim])
      return std::nullopt;
    span += (shape[dim] - 1) * strides[dim];
  }
  return span;
}

/// Returns whether each stride passes all elements that the smaller strides reach.
bool has_distinct_elements(const Sizes& shape, const Sizes& strides) {
  for (int dim = 0; dim < length(shape); ++dim) {
    std::int64_t reach = 0;
    for (int other = 0; other < length(shape); ++other)
      if (other != dim && strides[other] <= strides[dim])
        reach += (shape[other] - 1) * strides[other];
    if (shape[dim] > 1 && strides[dim] <= reach) return false;
  }
  return true;
}

}  // namespace

std::string TensorBinder::Slot::describe() const {
  return describe_tensor(is_target ? "target" : "source", tensor->name);
}

TensorBinder::TensorBinder(const TransferSpec& spec, int rank, std::span<const TensorDesc> sources,
                           std::span<const TensorDesc> targets)
    : buffers_{std::vector<TensorBuffer>(spec.sources.size()),
               std::vector<TensorBuffer>(spec.targets.size())},
      sources_(sources.size()) {
  add_slots(spec, rank, sources, /*are_targets=*/false);
  add_slots(spec, rank, targets, /*are_targets=*/true);
  std::int64_t target_bytes = 0;
  for (const Slot& slot : std::span(slots_).subspan(sources_))
    target_bytes += slot.elements * size_of(slot.tensor->type);
  buffers_.has_non_temporal_targets = target_bytes >= min_non_temporal_bytes;
}

void TensorBinder::add_slots(const TransferSpec& spec, int rank, std::span<const TensorDesc> listed,
                             bool are_targets) {
  const std::vector<TransferTensor>& tensors = are_targets ? spec.targets : spec.sources;
  std::unordered_map<std::string_view, int> indices;
  for (int index = 0; index < length(tensors); ++index)
    indices.try_emplace(tensors[index].name, index);
  for (const TensorDesc& desc : listed) {
    const int index = indices.at(desc.name);
    const Layout& layout = spec.layouts[tensors[index].layout];
    Slot slot{&tensors[index], &(are_targets ? buffers_.targets : buffers_.sources)[index],
              are_targets, layout.local_elements(rank)};
    if (slot.elements > 0) slot.shape = layout.local_shape(rank);
    for (std::int64_t stride = slot.elements; const std::int64_t size : slot.shape)
      slot.row_major_strides.push_back(stride /= size);
    slots_.push_back(std::move(slot));
  }
}

std::vector<std::string> TensorBinder::bind(const BackendContext& context,
                                            std::span<const LocalTensor> sources,
                                            std::span<const LocalTensor> targets) {
  if (sources.size() != sources_ || targets.size() != slots_.size() - sources_)
    return {fmt::format("the run has {} sources and {} targets, but the plan has {} and {}",
                        sources.size(), targets.size(), sources_, slots_.size() - sources_)};
  std::vector<std::string> errors;
  extents_.clear();
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    const std::string error = bind_tensor(
        context, slots_[index], index < sources_ ? sources[index] : targets[index - sources_]);
    if (!error.empty()) errors.push_back(fmt::format("{} {}", slots_[index].describe(), error));
  }
  check_overlaps(errors);
  return errors;
}

std::string TensorBinder::bind_tensor(const BackendContext& context, const Slot& slot,
                                      const LocalTensor& tensor) {
  if (slot.elements == 0)
    return tensor.shape.empty() || std::ranges::count(tensor.shape, 0) > 0
               ? ""
               : fmt::format("has the local shape {}, but its layout gives this rank no elements",
                             format_sizes(tensor.shape));
  const DataType type = slot.tensor->type;
  if (tensor.type != type)
    return fmt::format("is {}, but was planned as {}", name(tensor.type), name(type));
  if (tensor.shape != slot.shape)
    return fmt::format("has the local shape {}, but its layout gives {}",
                       format_sizes(tensor.shape), format_sizes(slot.shape));
  const Sizes& strides = tensor.strides.empty() ? slot.row_major_strides : tensor.strides;
  const std::optional<std::int64_t> span = span_in_elements(slot.shape, strides);
  if (!span) return fmt::format("has the invalid strides [{}]", fmt::join(strides, ", "));
  if (slot.is_target && !has_distinct_elements(slot.shape, strides))
    return fmt::format("has the strides [{}], with which its elements may overlap",
                       fmt::join(strides, ", "));
  const auto address = std::bit_cast<std::uintptr_t>(tensor.data);
  if (address == 0 || address % alignment_of(type) != 0)
    return address == 0 ? "has no memory" : "is not aligned for its type";
  *slot.buffer = {static_cast<std::byte*>(tensor.data), strides.data()};
  try {
    context.check_buffer(slot.buffer->data, *span * size_of(type));
  } catch (const UsageError& error) {
    return "cannot be used: " + error.diagnostics()[0].message;
  }
  extents_.push_back({address, address + *span * size_of(type), &slot});
  return {};
}

void TensorBinder::check_overlaps(std::vector<std::string>& errors) {
  std::ranges::sort(extents_, {}, &Extent::start);
  std::array<Extent, 2> furthest{};  // Of the sources and of the targets so far.
  for (const Extent& extent : extents_) {
    const int side = extent.slot->is_target ? 1 : 0;
    if (const Extent& other = furthest[1 - side]; extent.start < other.stop)
      errors.push_back(fmt::format("{} shares memory with {}",
                                   (side == 1 ? extent : other).slot->describe(),
                                   (side == 1 ? other : extent).slot->describe()));
    if (extent.stop > furthest[side].stop) furthest[side] = extent;
  }
}

}  // namespace tutti
