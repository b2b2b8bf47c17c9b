// A union-find structure over the numbers from 0.
#pragma once

#include <tutti/dsl/support/index.h>

#include <algorithm>
#include <numeric>
#include <vector>

namespace tutti {

class DisjointSets {
 public:
  explicit DisjointSets(int size) : parents_(size) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  /// Returns the lowest member of the element's set.
  int find(int element) {
    while (parents_[element] != element) element = parents_[element] = parents_[parents_[element]];
    return element;
  }

  void merge(int first, int second) {
    const int a = find(first);
    const int b = find(second);
    parents_[std::max(a, b)] = std::min(a, b);
  }

  /// Numbers the sets from 0 in the order of their lowest members, and returns each element's.
  std::vector<int> number_sets() {
    std::vector<int> numbers(parents_.size());
    for (int element = 0, sets = 0; element < length(parents_); ++element)
      numbers[element] = find(element) == element ? sets++ : numbers[find(element)];
    return numbers;
  }

 private:
  std::vector<int> parents_;
};

}  // namespace tutti
