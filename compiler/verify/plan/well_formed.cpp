#include <tutti/compiler/analysis/step_graph.h>
#include <tutti/compiler/verify/plan/plan_index.h>
#include <tutti/compiler/verify/plan/well_formed.h>
#include <tutti/dsl/tensor/box_table.h>

#include <algorithm>
#include <functional>
#include <tuple>

namespace tutti::plan_verifier {
namespace {

bool in_bounds(int index, int end) { return index >= 0 && index < end; }

bool have_same_boxes(const BoxTable* first, const BoxTable* second) {
  if (first == nullptr || second == nullptr) return first == second;
  const auto is_same_rank = [](const BoxTable::Rank& a, const BoxTable::Rank& b) {
    constexpr auto box = &BoxTable::Entry::box;
    return std::ranges::equal(a.inputs, b.inputs, {}, box, box) &&
           std::ranges::equal(a.outputs, b.outputs, {}, box, box);
  };
  return std::ranges::equal(first->ranks, second->ranks, is_same_rank);
}

bool is_same_collective(const Collective& first, const Collective& second) {
  const auto key = [](const Collective& collective) {
    const CollectiveConfig& config = collective.config();
    return std::tuple(collective.kind(), config.ranks, config.chunks, config.in_place, config.root);
  };
  if (key(first) != key(second)) return false;
  if (first.kind() != CollectiveKind::custom) return true;
  for (int rank = 0; rank < first.ranks(); ++rank) {
    if (first.parts(rank) != second.parts(rank)) return false;
    for (int part = 0; part < first.parts(rank).output; ++part)
      if (first.part_sources(rank, part) != second.part_sources(rank, part)) return false;
  }
  return have_same_boxes(first.boxes(), second.boxes());
}

void check_plan_header(const VerifiedSchedule& schedule, const ExecutionPlan& plan) {
  const bool in_place = plan.collective.in_place();
  if (!schedule.allows(in_place))
    reject(malformed, "the schedule does not run {}", in_place ? "in place" : "out of place");
  if (!is_same_collective(plan.collective, schedule.collective(in_place)))
    reject(malformed, "the plan's collective is not the schedule's");
  if (length(plan.ranks) != plan.collective.ranks())
    reject(malformed, "the plan has {} ranks, but its collective has {}", plan.ranks.size(),
           plan.collective.ranks());
  if (plan.options.access > AccessMode::staged || plan.options.sync > SyncMode::flags)
    reject(malformed, "the access mode or the synchronization mode is unknown");
}

class WellFormedChecker {
 public:
  WellFormedChecker(const ExecutionPlan& plan, int step_count)
      : plan_(plan),
        collective_(plan.collective),
        step_count_(step_count),
        ranges_(collective_.config().chunks),
        last_lists_(plan.ranks.size(), none) {}

  void run() {
    int levels = 0;
    for (int rank = 0; rank < collective_.ranks(); ++rank) {
      const RankPlan& rank_plan = plan_.ranks[rank];
      levels = std::max(levels, check_levels(rank));
      check_waits(rank, rank_plan.exit_waits);
      check_peers(rank, "credit waits", rank_plan.credit_waits);
      check_peers(rank, "credit signals", rank_plan.credit_signals);
      for (const StagingSlot& slot : rank_plan.slots) check_step(rank, slot.step);
    }
    if (levels != plan_.levels)
      reject(malformed, "the plan declares {} levels, but has {}", plan_.levels, levels);
  }

 private:
  /// Returns one more than the rank's largest level index.
  int check_levels(int rank) {
    int next = 0;
    for (const PlanLevel& level : plan_.ranks[rank].levels) {
      if (level.index < next || level.index >= plan_.levels)
        reject(malformed, "rank {}, level {} is out of order, or not among the plan's {} levels",
               rank, level.index, plan_.levels);
      if (level.ops.empty())
        reject(malformed, "rank {}, level {} has no operation", rank, level.index);
      if (uses_flags() && !level.signals.empty())
        reject(malformed, "rank {}, level {} signals, but the plan uses flags", rank, level.index);
      check_waits(rank, level.waits);
      check_peers(rank, "signals", level.signals);
      for_each_op(rank, level, [&](const OpId& id, const PlanOp& op) { check_op(id, op); });
      next = level.index + 1;
    }
    return next;
  }

  bool uses_flags() const { return plan_.options.sync == SyncMode::flags; }

  /// Checks that a list names only other ranks, and each at most once.
  template <class List, class Projection = std::identity>
  void check_peers(int rank, std::string_view what, const List& list, Projection peer_of = {}) {
    ++list_count_;
    for (const auto& entry : list) {
      const int peer = std::invoke(peer_of, entry);
      if (!in_bounds(peer, collective_.ranks()) || peer == rank)
        reject(malformed, "rank {} has {} for rank {}, which is not a peer", rank, what, peer);
      if (std::exchange(last_lists_[peer], list_count_) == list_count_)
        reject(malformed, "rank {} has two {} for rank {} in one list", rank, what, peer);
    }
  }

  void check_waits(int rank, const std::vector<PlanWait>& waits) {
    if (uses_flags() && !waits.empty())
      reject(malformed, "rank {} waits for a signal, but the plan uses flags", rank);
    check_peers(rank, "waits", waits, &PlanWait::peer);
    for (const PlanWait& wait : waits) {
      if (!in_bounds(wait.level, plan_.levels))
        reject(malformed, "rank {} waits for level {} of rank {}, but the plan has {} levels", rank,
               wait.level, wait.peer, plan_.levels);
      check_step(rank, wait.step);
    }
  }

  void check_step(int rank, int step) const {
    if (step != none && !in_bounds(step, step_count_))
      reject(malformed, "rank {} refers to step {}, but the schedule has {}", rank, step,
             step_count_);
  }

  void check_op(const OpId& id, const PlanOp& op) {
    check_range(id, op.chunks);
    if (length(op.sources) > plan_.options.max_sources)
      reject(malformed, "{} has {} sources, but the limit is {}", describe(id), op.sources.size(),
             plan_.options.max_sources);
    if (op.targets.empty() || length(op.targets) > plan_.options.max_targets)
      reject(malformed, "{} has {} targets, but must have 1 to {}", describe(id), op.targets.size(),
             plan_.options.max_targets);
    if (op.divisor < 1) reject(malformed, "{} divides by {}", describe(id), op.divisor);
    if (collective_.boxes() == nullptr && op.box_elements != 0)
      reject(malformed, "{} has a box size, but the collective is not a reshard", describe(id));
    for (const Operand& source : op.sources) check_operand(id, op, source);
    for (const Operand& target : op.targets) {
      check_operand(id, op, target);
      if (target.space == MemorySpace::input)
        reject(malformed, "{} writes {}, which is read-only", describe(id), describe(target));
    }
  }

  /// Checks that the range lies within a part, and equals or is disjoint from every earlier range.
  void check_range(const OpId& id, const ChunkRange& range) {
    if (!in_bounds(range.first, length(ranges_)) || range.count < 1 ||
        range.count > length(ranges_) - range.first)
      reject(malformed, "{} covers {} chunks from chunk {}, but a part has {}", describe(id),
             range.count, range.first, ranges_.size());
    if (ranges_[range.first].range == range && ranges_[range.first].op.exists()) return;
    for (RangeUse& use : std::span(ranges_).subspan(range.first, range.count)) {
      if (use.op.exists())
        reject(malformed, "the chunks of {} partly overlap those of {}", describe(id),
               describe(use.op));
      use = {range, id};
    }
  }

  bool exists(const Operand& operand) const {
    const auto [space, rank, index] = operand;
    if (!in_bounds(rank, collective_.ranks())) return false;
    if (space == MemorySpace::slot) return in_bounds(index, length(plan_.ranks[rank].slots));
    if (space == MemorySpace::input)
      return collective_.has_input(rank) && in_bounds(index, collective_.parts(rank).input);
    return collective_.has_output(rank) && in_bounds(index, collective_.parts(rank).output);
  }

  void check_operand(const OpId& id, const PlanOp& op, const Operand& operand) const {
    if (operand.space > MemorySpace::slot)
      reject(malformed, "{} names an unknown memory space", describe(id));
    if (!exists(operand))
      reject(malformed, "{} names {}, which does not exist", describe(id), describe(operand));
    if (operand.space == MemorySpace::slot) return;
    if (plan_.options.access == AccessMode::staged && operand.rank != id.rank)
      reject(malformed, "{} touches {}, but access is staged", describe(id), describe(operand));
    if (collective_.boxes() == nullptr) return;
    const auto& [inputs, outputs] = collective_.boxes()->ranks[operand.rank];
    const Box& box = (operand.space == MemorySpace::input ? inputs : outputs)[operand.index].box;
    if (box.elements() != op.box_elements)
      reject(malformed, "{} moves boxes of {} elements, but {} has {}", describe(id),
             op.box_elements, describe(operand), box.elements());
  }

  struct RangeUse {
    ChunkRange range{};
    OpId op{};
  };

  const ExecutionPlan& plan_;
  const Collective& collective_;
  int step_count_;
  std::vector<RangeUse> ranges_;  // For each chunk of a part, the first operation that covers it.
  std::vector<int> last_lists_;   // For each rank, the number of the last list that named it.
  int list_count_ = 0;
};

}  // namespace

void check_well_formed(const VerifiedSchedule& schedule, const ExecutionPlan& plan) {
  check_plan_header(schedule, plan);
  WellFormedChecker(plan, length(schedule.step_graph().nodes)).run();
}

}  // namespace tutti::plan_verifier
