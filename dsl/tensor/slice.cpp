#include <tutti/dsl/support/index.h>
#include <tutti/dsl/support/scanner.h>
#include <tutti/dsl/support/text.h>
#include <tutti/dsl/tensor/slice.h>

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace tutti {
namespace {

/// One comma-separated term of a slice expression.
struct SliceTerm {
  enum class Kind : std::uint8_t { range, index, ellipsis, new_dimension };

  Kind kind = Kind::range;
  std::optional<std::int64_t> start{};
  std::optional<std::int64_t> stop{};
  std::int64_t step = 1;
};

SliceTerm read_slice_term(Scanner& scanner) {
  if (scanner.take("...") || scanner.take("…")) return {.kind = SliceTerm::Kind::ellipsis};
  if (scanner.take("None")) return {.kind = SliceTerm::Kind::new_dimension};
  SliceTerm term{.start = scanner.take_integer()};
  if (!scanner.take(":")) {
    if (!term.start) scanner.fail_expecting("an index or a range");
    term.kind = SliceTerm::Kind::index;
    return term;
  }
  term.stop = scanner.take_integer();
  if (scanner.take(":")) term.step = scanner.take_integer().value_or(1);
  if (term.step == 0) scanner.fail("a step cannot be 0");
  return term;
}

/// Parses the terms, and adds a full range for each dimension that the text leaves out.
std::vector<SliceTerm> read_slice_terms(Scanner& scanner, const Sizes& shape) {
  const std::string_view closing = scanner.take_open_bracket();
  const auto is_done = [&] {
    return closing.empty() ? scanner.at_end() : scanner.next_is(closing);
  };
  std::vector<SliceTerm> terms{read_slice_term(scanner)};
  while (scanner.take(",") && !is_done()) terms.push_back(read_slice_term(scanner));
  scanner.finish(closing);

  const auto count = [&](SliceTerm::Kind kind) {
    return std::ranges::count(terms, kind, &SliceTerm::kind);
  };
  const std::int64_t indexed_dims = count(SliceTerm::Kind::range) + count(SliceTerm::Kind::index);
  if (count(SliceTerm::Kind::ellipsis) > 1) scanner.fail("it can have only one '...'");
  if (indexed_dims > length(shape))
    scanner.fail(fmt::format("it indexes {}, but shape {} has {}",
                             pluralize(indexed_dims, "dimension"), format_sizes(shape),
                             shape.size()));
  auto ellipsis_at = std::ranges::find(terms, SliceTerm::Kind::ellipsis, &SliceTerm::kind);
  if (ellipsis_at != terms.end()) ellipsis_at = terms.erase(ellipsis_at);
  terms.insert(ellipsis_at, length(shape) - indexed_dims, SliceTerm{});
  return terms;
}

/// Applies Python's rules: a negative bound counts from the end, and an out-of-range bound is
/// clamped.
Slice::Pick resolve_slice_range(const SliceTerm& term, std::int64_t size) {
  const bool backwards = term.step < 0;
  const std::int64_t min_bound = backwards ? -1 : 0;
  const std::int64_t max_bound = backwards ? size - 1 : size;
  const auto bound = [&](std::optional<std::int64_t> index, std::int64_t default_bound) {
    return index ? std::clamp(*index < 0 ? *index + size : *index, min_bound, max_bound)
                 : default_bound;
  };
  const std::int64_t start = bound(term.start, backwards ? max_bound : min_bound);
  const std::int64_t stop = bound(term.stop, backwards ? min_bound : max_bound);
  const std::int64_t span = backwards ? start - stop : stop - start;
  if (span <= 0) return {};
  const std::int64_t count = (span - 1) / std::abs(term.step) + 1;
  return {.start = start, .count = count, .step = count > 1 ? term.step : 1};
}

}  // namespace

Slice::Slice(Sizes shape, std::string_view text) : source_shape_(std::move(shape)) {
  count_elements(source_shape_);
  Scanner scanner("slice", text);
  for (const SliceTerm& term : read_slice_terms(scanner, source_shape_)) {
    if (term.kind == SliceTerm::Kind::new_dimension) {
      shape_.push_back(1);
      continue;
    }
    const std::int64_t size = source_shape_[picks_.size()];
    if (term.kind == SliceTerm::Kind::range) {
      picks_.emplace_back(resolve_slice_range(term, size)).result_dim = length(shape_);
      shape_.push_back(picks_.back().count);
      continue;
    }
    const std::int64_t index = term.start.value_or(0);
    if (index < -size || index >= size)
      scanner.fail(fmt::format("index {} is out of range for dimension {}, whose size is {}", index,
                               picks_.size(), size));
    picks_.push_back({.start = index < 0 ? index + size : index, .count = 1});
  }
}

bool Slice::keeps_all() const {
  for (int dim = 0; dim < length(picks_); ++dim)
    if (!keeps(dim)) return false;
  return true;
}

std::string to_string(const Slice& slice) {
  std::vector<std::string> terms;
  int written = 0;  // result dimensions written so far
  const auto add_new_dimensions = [&](int until) {
    for (; written < until; ++written) terms.emplace_back("None");
  };
  for (int dim = 0; dim < length(slice.picks()); ++dim) {
    const auto& [start, count, step, result_dim] = slice.picks()[dim];
    if (!result_dim) {
      terms.push_back(std::to_string(start));
      continue;
    }
    add_new_dimensions(*result_dim);
    ++written;
    const std::int64_t stop = start + (count - 1) * step + (step > 0 ? 1 : -1);
    terms.push_back(slice.keeps(dim)
                        ? ":"
                        : fmt::format("{}:{}{}", start, stop < 0 ? "" : std::to_string(stop),
                                      step == 1 ? "" : fmt::format(":{}", step)));
  }
  add_new_dimensions(length(slice.shape()));
  return terms.empty() ? "..." : fmt::format("{}", fmt::join(terms, ","));
}

}  // namespace tutti
