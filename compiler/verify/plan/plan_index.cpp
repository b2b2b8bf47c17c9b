#include <tutti/compiler/verify/plan/plan_index.h>
#include <tutti/dsl/support/index_span.h>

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
    // An operand can name only the buffers that the collective gives its rank.
    const int inputs = collective.has_input(rank) ? collective.input_chunks(rank) : 0;
    const int outputs = collective.has_output(rank) ? collective.output_chunks(rank) : 0;
    const int input = collective.input_offset(rank);
    const int output = collective.in_place() ? collective.output_offset(rank) : inputs;
    IndexSpan chunks;
    chunks.cover(input, inputs);
    chunks.cover(output, outputs);
    first_locations_[rank].input = location_count_ + input - chunks.first;
    first_locations_[rank].output = location_count_ + output - chunks.first;
    location_count_ += chunks.size();
  }
}

}  // namespace tutti::plan_verifier
