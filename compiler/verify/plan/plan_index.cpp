#include <tutti/compiler/verify/plan/plan_index.h>

#include <algorithm>

namespace tutti::plan_verifier {

PlanIndex::PlanIndex(const ExecutionPlan& plan) : plan_(plan), first_locations_(plan.ranks.size()) {
  for (int rank = 0; rank < length(plan.ranks); ++rank) {
    for (const PlanLevel& level : plan.ranks[rank].levels)
      levels_.push_back({level.index, rank, &level});
    first_locations_[rank].slot = slot_count_;
    slot_count_ += length(plan.ranks[rank].slots);
  }
  std::ranges::stable_sort(levels_, {}, &RankLevel::index);

  const Collective& collective = plan.collective;
  location_count_ = slot_count_;
  for (int rank = 0; rank < collective.ranks(); ++rank) {
    FirstLocations& first = first_locations_[rank];
    first.input = location_count_ + collective.input_offset(rank);
    const int input_end = first.input + collective.input_chunks(rank);
    first.output =
        collective.in_place() ? location_count_ + collective.output_offset(rank) : input_end;
    location_count_ = std::max(input_end, first.output + collective.output_chunks(rank));
  }
}

}  // namespace tutti::plan_verifier
