// The schedules that a collective call chooses among: those loaded, the last first, and then the
// built-in programs.
#pragma once

#include <tutti/runtime/comm/loaded_schedule.h>

#include <array>
#include <vector>

namespace tutti {

class AlgorithmSelector {
 public:
  struct Query {
    CollectiveKind kind = CollectiveKind::allreduce;
    int root = 0;
    bool in_place = false;
    std::int64_t bytes = 0;  ///< Of the larger buffer.
  };

  struct Entry {
    int root = 0;
    bool in_place = false;
    std::int64_t min_bytes = 0;
    std::int64_t max_bytes = INT64_MAX;
    PlanRequest request;
    std::shared_ptr<Plan::State> plan{};  ///< Null until it is first needed.

    bool meets(const Query& query) const {
      return root == query.root && in_place == query.in_place && min_bytes <= query.bytes &&
             query.bytes <= max_bytes;
    }
  };

  AlgorithmSelector(int ranks, Backend backend) : ranks_(ranks), backend_(backend) {}

  /// Passes over all but the standard collectives.
  void add(const std::shared_ptr<Plan::State>& plan);

  Entry& find(const Query& query) {
    std::vector<Entry>& entries = entries_[static_cast<int>(query.kind)];
    for (Entry& entry : entries)
      if (entry.meets(query)) return entry;
    return entries.emplace_back(built_in(query));
  }

  AlgorithmChoice explain(const Query& query, bool has_ordinary_memory) const;

 private:
  Entry built_in(const Query& query) const;

  int ranks_;
  Backend backend_;
  std::array<std::vector<Entry>, collective_kind_names.size()> entries_;
};

}  // namespace tutti
