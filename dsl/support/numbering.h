#pragma once

#include <tutti/dsl/support/hash.h>
#include <tutti/dsl/support/index.h>

#include <cstdint>
#include <vector>

namespace tutti {

/// Numbers keys in the order in which they first come. Unlike the standard maps, it keeps no node
/// on the heap for each.
class Numbering {
 public:
  /// `none` if it has not come.
  int find(std::uint64_t key) const { return slots_[slot_of(key)]; }

  int add(std::uint64_t key) {
    if (2 * keys_.size() >= slots_.size()) {
      slots_.assign(4 * slots_.size(), none);
      for (int number = 0; number < length(keys_); ++number)
        slots_[slot_of(keys_[number])] = number;
    }
    int& number = slots_[slot_of(key)];
    if (number == none) {
      number = length(keys_);
      keys_.push_back(key);
    }
    return number;
  }

 private:
  std::size_t slot_of(std::uint64_t key) const {
    const std::size_t mask = slots_.size() - 1;
    std::size_t slot = mix64(key) & mask;
    while (slots_[slot] != none && keys_[slots_[slot]] != key) slot = (slot + 1) & mask;
    return slot;
  }

  std::vector<std::uint64_t> keys_;
  std::vector<int> slots_ = std::vector<int>(16, none);
};

}  // namespace tutti
