// Tensor shapes. The functions here throw a UsageError for invalid arguments.
#pragma once

#include <tutti/dsl/api.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tutti {

/// A tensor's size along each dimension, outermost first. The list is empty for a scalar.
using Sizes = std::vector<std::int64_t>;

/// Parses "8x2048", "8,2048", "[8, 2048]" or "torch.Size([8, 2048])". "[]" is a scalar. `what`
/// names the text in errors.
TUTTI_API Sizes parse_sizes(std::string_view text, std::string_view what = "shape");

/// Formats a shape as "8x2048", or as "[]" for a scalar.
TUTTI_API std::string format_sizes(std::span<const std::int64_t> sizes);

/// Returns the product of the sizes. Rejects a negative size, and a product above 2^60.
TUTTI_API std::int64_t count_elements(std::span<const std::int64_t> sizes);

/// Returns the shape that results from reshaping `shape` to `requested`. One requested size may be
/// -1, and is then inferred from the number of elements. A requested size of 0 copies the size of
/// the same dimension of `shape`, unless the tensor is empty, where 0 means 0.
TUTTI_API Sizes resolve_reshape(const Sizes& shape, Sizes requested);

}  // namespace tutti
