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
  const std::string_view closing = scanner.take_opening();
  Sizes sizes;
  while (closing.empty() || !scanner.sees(closing)) {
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
  // Even in an empty tensor, the strides must fit.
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

Sizes resolve_reshape(const Sizes& shape, Sizes wanted) {
  const auto refuse = [&, written = format_sizes(wanted)](const std::string& cause) {
    return UsageError(
        fmt::format("cannot reshape {} to {}: {}", format_sizes(shape), written, cause));
  };
  const std::int64_t elements = count_elements(shape);
  if (std::ranges::count(wanted, -1) > 1) throw refuse("only one size can be -1");
  for (int dim = 0; dim < length(wanted); ++dim) {
    if (wanted[dim] < -1) throw refuse(fmt::format("{} is a negative size", wanted[dim]));
    if (wanted[dim] != 0 || elements == 0) continue;
    if (dim >= length(shape))
      throw refuse(fmt::format("0 stands for the size of dimension {}, but the tensor has {}", dim,
                               pluralize(length(shape), "dimension")));
    wanted[dim] = shape[dim];
  }

  if (const auto open = std::ranges::find(wanted, -1); open != wanted.end()) {
    *open = 1;
    const std::int64_t others = count_elements(wanted);
    if (others == 0) throw refuse("beside a size of 0, -1 could be anything");
    if (elements % others != 0)
      throw refuse(fmt::format("{} do not divide by {}", pluralize(elements, "element"), others));
    *open = elements / others;
  }
  if (const std::int64_t count = count_elements(wanted); count != elements)
    throw refuse(fmt::format("it has {}, not {}", pluralize(elements, "element"), count));
  return wanted;
}

}  // namespace tutti
