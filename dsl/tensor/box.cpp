#include <tutti/dsl/tensor/box.h>

#include <fmt/core.h>

namespace tutti {

std::int64_t Box::elements() const {
  std::int64_t product = 1;
  for (const Axis axis : axes) product *= axis.count;
  return product;
}

std::int64_t Box::operator[](std::int64_t number) const {
  std::int64_t at = offset;
  for (auto axis = axes.rbegin(); axis != axes.rend(); number /= axis++->count)
    at += number % axis->count * axis->stride;
  return at;
}

Box Box::merged() const {
  Box result{.offset = offset};
  for (const Axis axis : axes) {
    if (axis.count == 1) continue;
    if (!result.axes.empty() && result.axes.back().stride == axis.count * axis.stride)
      result.axes.back() = {result.axes.back().count * axis.count, axis.stride};
    else
      result.axes.push_back(axis);
  }
  return result;
}

std::string to_string(const Box& box) {
  if (box.axes.empty()) return fmt::format("1 at {}", box.offset);
  std::string counts;
  std::string strides;
  for (const Axis axis : box.axes) {
    counts += fmt::format("{}{}", counts.empty() ? "" : "x", axis.count);
    strides += fmt::format("{}{}", strides.empty() ? "" : ",", axis.stride);
  }
  if (strides == "1") return fmt::format("{} at {}", counts, box.offset);
  return fmt::format("{} at {}, with stride{} {}", counts, box.offset,
                     box.axes.size() > 1 ? "s" : "", strides);
}

}  // namespace tutti
