#include <tutti/dsl/error.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/support/scanner.h>
#include <tutti/dsl/support/text.h>
#include <tutti/dsl/tensor/sizes.h>

#include <fmt/format.h>

#include <algorithm>

namespace tutti {

Sizes parse_sizes(std::string_view text, std::string_view what) {
  Scanner scanner(what, text);
  const bool from_torch = scanner.take("torch.Size(");
  const std::string_view closing = scanner.take_open_bracket();
  Sizes sizes;
  while (closing.empty() || !scanner.next_is(closing)) {
    sizes.push_back(scanner.expect_integer("a size"));
    if (!scanner.take(",") && !scanner.take("x") && !scanner.take("×")) break;
  }
  scanner.expect(closing);
  scanner.finish(from_torch ? ")" : "");
  return sizes;
}

std::string format_sizes(std::span<const std::int64_t> sizes) {
  return sizes.empty() ? "[]" : fmt::format("{}", fmt::join(sizes, "x"));
}

std::int64_t count_elements(std::span<const std::int64_t> sizes) {
  if (sizes.size() > limits::dimensions)
    throw UsageError(
        fmt::format("a shape has at most {} dimensions, not {}", limits::dimensions, sizes.size()));
  // Count a size of 0 as 1, because the strides must not overflow even in an empty tensor.
  std::int64_t product = 1;
  for (const std::int64_t size : sizes) {
    if (size < 0)
      throw UsageError(fmt::format("shape {} has the negative size {}", format_sizes(sizes), size));
    if (size > limits::elements / product)
      throw UsageError(
          fmt::format("shape {} overflows: its product is past the limit of {} elements",
                      format_sizes(sizes), limits::elements));
    product *= std::max<std::int64_t>(size, 1);
  }
  return std::ranges::count(sizes, 0) > 0 ? 0 : product;
}

Sizes resolve_reshape(const Sizes& shape, Sizes requested) {
  const auto make_error = [&, written = format_sizes(requested)](const std::string& cause) {
    return UsageError(
        fmt::format("cannot reshape {} to {}: {}", format_sizes(shape), written, cause));
  };
  const std::int64_t elements = count_elements(shape);
  if (std::ranges::count(requested, -1) > 1) throw make_error("only one size can be -1");
  for (int dim = 0; dim < length(requested); ++dim) {
    if (requested[dim] < -1) throw make_error(fmt::format("{} is a negative size", requested[dim]));
    if (requested[dim] != 0 || elements == 0) continue;
    if (dim >= length(shape))
      throw make_error(fmt::format("0 stands for the size of dimension {}, but the tensor has {}",
                                   dim, pluralize(length(shape), "dimension")));
    requested[dim] = shape[dim];
  }

  if (const auto inferred = std::ranges::find(requested, -1); inferred != requested.end()) {
    *inferred = 1;
    const std::int64_t others = count_elements(requested);
    if (others == 0) throw make_error("another size is 0, so -1 could be anything");
    if (elements % others != 0)
      throw make_error(
          fmt::format("{} cannot be divided by {}", pluralize(elements, "element"), others));
    *inferred = elements / others;
  }
  if (const std::int64_t count = count_elements(requested); count != elements)
    throw make_error(fmt::format("it has {}, not {}", pluralize(elements, "element"), count));
  return requested;
}

}  // namespace tutti
