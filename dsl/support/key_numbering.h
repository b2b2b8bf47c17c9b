// A hash table that maps 64-bit keys to dense indices.
#pragma once

#include <tutti/dsl/support/hash.h>
#include <tutti/dsl/support/index.h>

#include <cstdint>
#include <vector>

namespace tutti {

/// Numbers keys 0, 1, 2... in the order of their first insertion. The table uses open addressing
/// with linear probing, so unlike the standard maps it does not allocate per key.
class KeyNumbering {
 public:
  /// Returns the number of `key`, or `none` if the key has not been added.
  int find(std::uint64_t key) const { return slots_[slot_of(key)]; }

  /// Returns the number of `key`, and assigns the next one if the key is new.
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
