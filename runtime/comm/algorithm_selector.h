// The schedules that a collective call chooses among: those loaded, the last first, and then the
// built-in programs.
#pragma once

#include <tutti/runtime/comm/plan_cache.h>

#include <array>
#include <vector>

namespace tutti {

class AlgorithmSelector {
 public:
  struct Query {
    Pattern pattern = Pattern::allreduce;
    int root = 0;
    bool in_place = false;
    std::int64_t bytes = 0;  ///< Of the larger buffer.
  };

  struct Entry {
    int root = 0;
    bool in_place = false;
    std::int64_t least_bytes = 0;
    std::int64_t most_bytes = INT64_MAX;
    PlanRequest request;
    std::shared_ptr<Plan::State> plan{};  ///< Null until it is first needed.

    bool meets(const Query& need) const {
      return root == need.root && in_place == need.in_place && least_bytes <= need.bytes &&
             need.bytes <= most_bytes;
    }
  };

  AlgorithmSelector(int ranks, Backend backend) : ranks_(ranks), backend_(backend) {}

  /// Passes over all but the standard collectives.
  void add(const std::shared_ptr<Plan::State>& plan);

  Entry& find(const Query& need) {
    std::vector<Entry>& entries = entries_[static_cast<int>(need.pattern)];
    for (Entry& entry : entries)
      if (entry.meets(need)) return entry;
    return entries.emplace_back(built_in(need));
  }

  Choice explain(const Query& need) const;

 private:
  Entry built_in(const Query& need) const;

  int ranks_;
  Backend backend_;
  std::array<std::vector<Entry>, pattern_names.size()> entries_;
};

}  // namespace tutti
