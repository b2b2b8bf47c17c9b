// A bit set of the trees of a forest.
#pragma once

#include <tutti/dsl/support/index.h>

#include <bit>
#include <cstdint>
#include <vector>

namespace tutti::synthesis {

/// A tree is identified by its index in the forest.
class TreeSet {
 public:
  explicit TreeSet(int trees) : words_((trees + word_bits - 1) / word_bits) {}

  void add(int tree) { words_[tree / word_bits] |= bit_of(tree); }
  void remove(int tree) { words_[tree / word_bits] &= ~bit_of(tree); }

  int size() const {
    int trees = 0;
    for (const std::uint64_t word : words_) trees += std::popcount(word);
    return trees;
  }

  /// Calls `visit` with each tree of this set that is not in `other`. Stops and returns false as
  /// soon as `visit` returns false, and otherwise returns true. `visit` may add its tree to
  /// `other`.
  template <class Visit>
  // NOLINTNEXTLINE(misc-no-recursion): `TreeFlow::pull_flow` recurses through `visit`
  bool for_each_not_in(const TreeSet& other, Visit visit) const {
    for (int word = 0; word < length(words_); ++word)
      for (std::uint64_t bits = words_[word] & ~other.words_[word]; bits != 0; bits &= bits - 1)
        if (!visit(word * word_bits + std::countr_zero(bits))) return false;
    return true;
  }

  bool is_subset_of(const TreeSet& other) const {
    return for_each_not_in(other, [](int) { return false; });
  }

 private:
  static constexpr int word_bits = 64;

  static std::uint64_t bit_of(int tree) { return std::uint64_t{1} << (tree % word_bits); }

  std::vector<std::uint64_t> words_;
};

}  // namespace tutti::synthesis
