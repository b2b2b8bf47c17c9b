// The shape of a tensor. Each function throws a UsageError that names the fault.
#pragma once

#include <tutti/dsl/api.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tutti {

/// One for each dimension, the outermost first. A scalar has none.
using Sizes = std::vector<std::int64_t>;

/// "8x2048", "8,2048", "[8, 2048]", "torch.Size([8, 2048])"; "[]" is a scalar. `what` names the
/// text in errors.
TUTTI_API Sizes parse_sizes(std::string_view text, std::string_view what = "shape");

/// "8x2048", or "[]".
TUTTI_API std::string format_sizes(std::span<const std::int64_t> sizes);

/// Their product. Refuses a negative size, and a product that is past the limit.
TUTTI_API std::int64_t count_elements(std::span<const std::int64_t> sizes);

/// The shape that `wanted` stands for, with as many elements as `shape`. It may have one -1 for
/// what is left over, and 0 for the size that `shape` has there; in an empty tensor, 0 is a size.
TUTTI_API Sizes resolve_reshape(const Sizes& shape, Sizes wanted);

}  // namespace tutti
