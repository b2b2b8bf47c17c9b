#include <tutti/dsl/tensor/box_table.h>
#include <tutti/runtime/common/loaded_plan.h>

#include <algorithm>
#include <span>
#include <utility>

namespace tutti {
namespace {

/// Returns whether some rank has no output and holds no source of any operation. That is true of
/// every rank for which CallArgs::is_idle is set.
bool may_have_idle_rank(const ExecutionPlan& plan) {
  std::vector<bool> holds_source(plan.ranks.size());
  for (const RankPlan& rank : plan.ranks)
    for (const PlanLevel& level : rank.levels)
      for (const PlanOp& op : level.ops)
        for (const Operand& source : op.sources) holds_source[source.rank] = true;
  for (int rank = 0; rank < length(plan.ranks); ++rank)
    if (!holds_source[rank] &&
        (!plan.collective.has_output(rank) || plan.collective.parts(rank).output == 0))
      return true;
  return false;
}

}  // namespace

LoadedPlan::LoadedPlan(ExecutionPlan plan, WaitDescriber describer)
    : plan_(std::move(plan)), describer_(std::move(describer)) {
  for (const RankPlan& rank : plan_.ranks) {
    max_slot_chunks_ = std::max(max_slot_chunks_, rank.slot_chunks());
    for (const PlanLevel& level : rank.levels) {
      int level_chunks = 0;
      for (const PlanOp& op : level.ops) {
        level_chunks += op.chunks.count;
        max_op_chunks_ = std::max(max_op_chunks_, op.chunks.count);
        reads_outputs_ |= std::ranges::count(op.sources, MemorySpace::output, &Operand::space) > 0;
      }
      max_level_chunks_ = std::max(max_level_chunks_, level_chunks);
    }
  }
  if (plan_.collective.boxes() != nullptr) add_boxes();
}

void LoadedPlan::add_boxes() {
  min_planning_size_ = size_of(may_have_idle_rank(plan_) ? DataType::c128 : DataType::f64);
  const auto add = [&](const std::vector<BoxTable::Entry>& entries) {
    first_boxes_.push_back(length(boxes_));
    for (const BoxTable::Entry& entry : entries) {
      std::vector<Axis> axes = entry.box.merged().axes;
      BoxDesc box{.offset = entry.box.offset, .first_axis = length(axes_)};
      if (!axes.empty() && axes.back().stride == 1) {
        box.row_elements = axes.back().count;
        axes.pop_back();
      }
      axes_.insert(axes_.end(), axes.rbegin(), axes.rend());
      box.end_axis = length(axes_);
      boxes_.push_back(box);
    }
  };
  for (const BoxTable::Rank& rank : plan_.collective.boxes()->ranks) {
    add(rank.inputs);
    add(rank.outputs);
  }
}

ElementRange LoadedPlan::elements_in_box(const PlanOp& op) const {
  const auto start_of = [&](int chunk) {
    return even_share(op.box_elements, plan_.collective.config().chunks, chunk).start;
  };
  const std::int64_t first = start_of(op.chunks.first);
  return {first, start_of(op.chunks.first + op.chunks.count) - first};
}

const StagingSlot& LoadedPlan::awaited_slot(const BlockedWait& wait) const {
  return *std::ranges::lower_bound(rank(wait.rank).slots, wait.position, {}, &StagingSlot::offset);
}

int LoadedPlan::awaited_peer(const BlockedWait& wait) const {
  return wait.reason == WaitReason::flag ? awaited_slot(wait).writer : wait.peer;
}

Diagnostic LoadedPlan::describe(const BlockedWait& wait) const {
  const RankPlan& own = rank(wait.rank);
  std::span<const PlanWait> waits;
  if (wait.reason == WaitReason::exit) waits = own.exit_waits;
  if (wait.reason == WaitReason::signal)
    waits = std::ranges::lower_bound(own.levels, wait.position, {}, &PlanLevel::index)->waits;
  const auto found = std::ranges::find(waits, wait.peer, &PlanWait::peer);
  int step = found == waits.end() ? none : found->step;
  if (wait.reason == WaitReason::flag) step = awaited_slot(wait).step;
  return describer_(wait.reason, wait.rank, awaited_peer(wait), step);
}

}  // namespace tutti
