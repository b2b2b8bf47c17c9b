// Traverses a plan's operations, and numbers the memory locations that they access.
#pragma once

#include <tutti/compiler/verify/plan/diagnostics.h>

#include <span>
#include <vector>

namespace tutti::plan_verifier {

/// Calls `visit(id, op)` for each operation of one level of a rank.
template <class Visit>
void for_each_op(int rank, const PlanLevel& level, const Visit& visit) {
  for (int position = 0; position < length(level.ops); ++position)
    visit(OpId{rank, level.index, position}, level.ops[position]);
}

/// Calls `visit(id, op)` for each operation of the plan, by rank and then by level.
template <class Visit>
void for_each_op(const ExecutionPlan& plan, const Visit& visit) {
  for (int rank = 0; rank < length(plan.ranks); ++rank)
    for (const PlanLevel& level : plan.ranks[rank].levels) for_each_op(rank, level, visit);
}

/// A location is a slot, or a range of chunks of an input or output part. In place, an input and
/// the output that aliases it are one location. The plan must have passed check_well_formed, and
/// must outlive the index.
class PlanIndex {
 public:
  struct RankLevel {
    int index = 0;
    int rank = 0;
    const PlanLevel* level = nullptr;
  };

  explicit PlanIndex(const ExecutionPlan& plan);

  const ExecutionPlan& plan() const { return plan_; }

  /// Returns the levels of all ranks, sorted by index.
  std::span<const RankLevel> levels() const { return levels_; }

  /// Returns the number of slots on all ranks. The slots are the locations below this number.
  int slot_count() const { return slot_count_; }
  int location_count() const { return location_count_; }

  /// Returns the location that an operand names. Chunk ranges are equal or disjoint, so the first
  /// chunk identifies a range.
  int location(const Operand& operand, int first_chunk) const {
    const FirstLocations& first = first_locations_[operand.rank];
    if (operand.space == MemorySpace::slot) return first.slot + operand.index;
    return (operand.space == MemorySpace::input ? first.input : first.output) +
           operand.index * plan_.collective.config().chunks + first_chunk;
  }

 private:
  struct FirstLocations {
    int slot = 0;
    int input = 0;
    int output = 0;
  };

  const ExecutionPlan& plan_;
  std::vector<RankLevel> levels_;
  std::vector<FirstLocations> first_locations_;  // Indexed by rank.
  int slot_count_ = 0;
  int location_count_ = 0;
};

}  // namespace tutti::plan_verifier
