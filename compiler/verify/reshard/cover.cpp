#include <tutti/compiler/verify/reshard/cover.h>
#include <tutti/dsl/limits.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace tutti {
namespace {

__extension__ using Exponent = __int128;  // a sum of strides can pass 2^63

/// Coefficients by exponent. They may repeat until it is collected.
using Polynomial = std::vector<std::pair<Exponent, std::int64_t>>;

/// Multiplies by 1 - x^exponent, the terms from `first` on.
void multiply(Polynomial& terms, Exponent exponent, std::size_t first = 0) {
  for (std::size_t term = first, end = terms.size(); term < end; ++term)
    terms.emplace_back(terms[term].first + exponent, -terms[term].second);
}

void collect(Polynomial& terms) {
  std::ranges::sort(terms);
  for (std::size_t term = 1; term < terms.size(); ++term)
    if (terms[term - 1].first == terms[term].first)
      terms[term].second += std::exchange(terms[term - 1].second, 0);
  std::erase_if(terms, [](const auto& term) { return term.second == 0; });
}

/// The same elements, with descending strides that are all positive.
Box tidy(Box box) {
  for (Axis& axis : box.axes)
    if (axis.stride < 0 && axis.count > 1) {
      box.offset += (axis.count - 1) * axis.stride;
      axis.stride = -axis.stride;
    }
  std::ranges::sort(box.axes, std::greater(), &Axis::stride);
  return box.merged();
}

}  // namespace

Cover check_cover(std::span<const BoxTable::Entry> entries, std::int64_t elements) {
  constexpr std::size_t max_axes = 16;
  constexpr std::size_t max_terms = 4 * limits::boxes;
  // Boxes with the same strides are added up first, where most of their terms cancel.
  std::map<std::set<std::int64_t>, Polynomial> families{{{1}, {{0, -1}, {elements, 1}}}};
  std::set<std::int64_t> all_strides{1};
  std::size_t made = 0;
  for (const BoxTable::Entry& entry : entries) {
    const Box box = tidy(entry.box);
    std::set<std::int64_t> strides;
    for (const Axis axis : box.axes)
      if (axis.stride == 0 || !strides.insert(axis.stride).second)
        return {Cover::Kind::overlap, box.offset + axis.stride};
    made += std::size_t{1} << std::min(strides.size(), max_axes);
    if (strides.size() > max_axes || made > max_terms) return {Cover::Kind::too_intricate};
    all_strides.insert(strides.begin(), strides.end());
    Polynomial& terms = families[strides];
    const std::size_t first = terms.size();
    terms.emplace_back(box.offset, 1);
    for (const Axis axis : box.axes) multiply(terms, Exponent{axis.count} * axis.stride, first);
  }

  Polynomial difference;
  for (auto& [strides, terms] : families) {
    for (const std::int64_t stride : all_strides) {
      if (strides.contains(stride)) continue;
      collect(terms);
      made += terms.size() + 1;
      if (made > max_terms) return {Cover::Kind::too_intricate};
      multiply(terms, stride);
    }
    difference.insert(difference.end(), terms.begin(), terms.end());
  }
  collect(difference);
  if (difference.empty()) return {};
  const auto [element, excess] = difference.front();
  return {excess < 0 ? Cover::Kind::gap : Cover::Kind::overlap, static_cast<std::int64_t>(element)};
}

}  // namespace tutti
