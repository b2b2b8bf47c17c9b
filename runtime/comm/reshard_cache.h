// The reshard plans that a communicator has loaded, so that each is compiled only once.
#pragma once

#include <tutti/runtime/communicator.h>

#include <algorithm>
#include <vector>

namespace tutti {

/// An LRU cache. All ranks make the same calls, so they evict the same plans.
class ReshardCache {
 public:
  /// Returns the plan of a cached Reshard that satisfies `test`, or null. A model repeats its
  /// reshards in the same order, so the search starts at the previous result.
  template <class Test>
  const Plan* find(Test test) {
    for (std::size_t tried = 0; tried < entries_.size(); ++tried) {
      if (Entry& entry = entries_[next_]; test(entry.reshard)) {
        entry.last_use = ++uses_;
        return &entry.plan;
      }
      next_ = next_ + 1 == entries_.size() ? 0 : next_ + 1;
    }
    return nullptr;
  }

  void add(const Reshard& reshard, const Plan& plan) {
    if (entries_.size() == capacity)
      entries_.erase(std::ranges::min_element(entries_, {}, &Entry::last_use));
    entries_.push_back({reshard, plan, ++uses_});
  }

 private:
  static constexpr std::size_t capacity = 4096;

  struct Entry {
    Reshard reshard;
    Plan plan;
    std::uint64_t last_use = 0;
  };

  std::vector<Entry> entries_;
  std::size_t next_ = 0;
  std::uint64_t uses_ = 0;
};

}  // namespace tutti
