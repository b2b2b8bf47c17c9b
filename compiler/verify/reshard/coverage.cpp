#include <tutti/compiler/verify/reshard/coverage.h>
#include <tutti/dsl/limits.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace tutti {
namespace {

__extension__ using Exponent = __int128;  // A sum of strides can exceed 2^63.

/// A list of (exponent, coefficient) terms. An exponent may repeat until combine_like_terms() runs.
using Polynomial = std::vector<std::pair<Exponent, std::int64_t>>;

/// Multiplies the terms from index `first` on by 1 - x^exponent.
void multiply_by_binomial(Polynomial& terms, Exponent exponent, std::size_t first = 0) {
  for (std::size_t term = first, end = terms.size(); term < end; ++term)
    terms.emplace_back(terms[term].first + exponent, -terms[term].second);
}

void combine_like_terms(Polynomial& terms) {
  std::ranges::sort(terms);
  for (std::size_t term = 1; term < terms.size(); ++term)
    if (terms[term - 1].first == terms[term].first)
      terms[term].second += std::exchange(terms[term - 1].second, 0);
  std::erase_if(terms, [](const auto& term) { return term.second == 0; });
}

/// Returns a box with the same elements, whose strides are nonnegative and descending.
Box normalize_strides(Box box) {
  for (Axis& axis : box.axes)
    if (axis.stride < 0 && axis.count > 1) {
      box.offset += (axis.count - 1) * axis.stride;
      axis.stride = -axis.stride;
    }
  std::ranges::sort(box.axes, std::greater(), &Axis::stride);
  return box.merged();
}

}  // namespace

Coverage check_coverage(std::span<const BoxTable::Entry> entries, std::int64_t elements) {
  constexpr std::size_t max_axes = 16;
  constexpr std::size_t max_terms = 4 * limits::boxes;
  // Boxes with the same strides are summed first, because most of their terms then cancel. The
  // first entry is the negated buffer, multiplied by 1 - x.
  std::map<std::set<std::int64_t>, Polynomial> sums_by_strides{{{1}, {{0, -1}, {elements, 1}}}};
  std::set<std::int64_t> all_strides{1};
  std::size_t term_count = 0;
  for (const BoxTable::Entry& entry : entries) {
    const Box box = normalize_strides(entry.box);
    std::set<std::int64_t> strides;
    for (const Axis axis : box.axes)
      if (axis.stride == 0 || !strides.insert(axis.stride).second)
        return {Coverage::Status::overlap, box.offset + axis.stride};
    term_count += std::size_t{1} << std::min(strides.size(), max_axes);
    if (strides.size() > max_axes || term_count > max_terms) return {Coverage::Status::too_complex};
    all_strides.insert(strides.begin(), strides.end());
    Polynomial& terms = sums_by_strides[strides];
    const std::size_t first = terms.size();
    terms.emplace_back(box.offset, 1);
    for (const Axis axis : box.axes)
      multiply_by_binomial(terms, Exponent{axis.count} * axis.stride, first);
  }

  Polynomial difference;
  for (auto& [strides, terms] : sums_by_strides) {
    for (const std::int64_t stride : all_strides) {
      if (strides.contains(stride)) continue;
      combine_like_terms(terms);
      term_count += terms.size() + 1;
      if (term_count > max_terms) return {Coverage::Status::too_complex};
      multiply_by_binomial(terms, stride);
    }
    difference.insert(difference.end(), terms.begin(), terms.end());
  }
  combine_like_terms(difference);
  if (difference.empty()) return {};
  const auto [element, excess] = difference.front();
  return {excess < 0 ? Coverage::Status::gap : Coverage::Status::overlap,
          static_cast<std::int64_t>(element)};
}

}  // namespace tutti
