#include <tutti/dsl/tensor/box_table.h>
#include <tutti/runtime/common/loaded_plan.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace tutti {

// NOLINTBEGIN(misc-use-internal-linkage): argument-dependent lookup must find these
template <class Stream>
void visit_fields(Stream& stream, PlanOp& op) {
  stream(op.chunks, op.sources, op.targets, op.divisor, op.box_elements);
}

template <class Stream>
void visit_fields(Stream& stream, PlanLevel& level) {
  stream(level.index, level.waits, level.ops, level.signals);
}

template <class Stream>
void visit_fields(Stream& stream, RankPlan& plan) {
  stream(plan.levels, plan.exit_waits, plan.credit_waits, plan.credit_signals);
}
// NOLINTEND(misc-use-internal-linkage)

namespace {

template <class Visit>
void for_each_operand(RankPlan& plan, Visit visit) {
  for (PlanLevel& level : plan.levels)
    for (PlanOp& op : level.ops) {
      std::ranges::for_each(op.sources, visit);
      std::ranges::for_each(op.targets, visit);
    }
}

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

PlanSummary summarize(const ExecutionPlan& plan) {
  const Parts parts = plan.collective.max_parts();
  PlanSummary summary{.sync = plan.options.sync,
                      .levels = plan.levels,
                      .part_chunks = plan.collective.config().chunks,
                      .max_parts = std::max(parts.input, parts.output),
                      .has_boxes = plan.collective.boxes() != nullptr};
  if (summary.has_boxes)
    summary.min_planning_size = size_of(may_have_idle_rank(plan) ? DataType::c128 : DataType::f64);
  std::vector<std::int64_t> round_chunks(plan.ranks.size(), 1);
  for (int owner = 0; const RankPlan& rank : plan.ranks) {
    summary.max_slot_chunks = std::max(summary.max_slot_chunks, rank.slot_chunks());
    for (const PlanLevel& level : rank.levels) {
      int level_chunks = 0;
      for (const PlanOp& op : level.ops) {
        level_chunks += op.chunks.count;
        summary.max_op_chunks = std::max(summary.max_op_chunks, op.chunks.count);
        summary.reads_outputs |=
            std::ranges::count(op.sources, MemorySpace::output, &Operand::space) > 0;
      }
      summary.max_level_chunks = std::max(summary.max_level_chunks, level_chunks);
    }
    for (const StagingSlot& slot : rank.slots) {
      round_chunks[owner] += slot.chunks + 1;
      if (slot.writer != owner) round_chunks[slot.writer] += slot.chunks + 1;
    }
    ++owner;
  }
  summary.max_round_chunks = std::ranges::max(round_chunks);
  return summary;
}

/// Adds to `indices` those of the operands that satisfy `test`, and sorts the list. Then replaces
/// the index of each such operand with its position in the list.
template <class Test>
void renumber_operands(RankPlan& plan, std::vector<int>& indices, Test test) {
  for_each_operand(plan, [&](const Operand& operand) {
    if (test(operand)) indices.push_back(operand.index);
  });
  std::ranges::sort(indices);
  indices.erase(std::ranges::unique(indices).begin(), indices.end());
  for_each_operand(plan, [&](Operand& operand) {
    if (test(operand))
      operand.index =
          static_cast<int>(std::ranges::lower_bound(indices, operand.index) - indices.begin());
  });
}

/// A message carries the slots that one rank writes on one peer in one level. In a reshard, each
/// slot is a message.
void set_round_offsets(std::vector<SlotDesc>& slots, bool has_boxes) {
  int headers = 0;
  for (SlotDesc previous; SlotDesc & slot : slots) {
    if (slot.offset == 0) headers = 0;
    const bool continues_message = slot.offset > 0 && !has_boxes &&
                                   slot.writer == previous.writer && slot.level == previous.level;
    if (slot.writer != slot.owner && !continues_message) ++headers;
    slot.round_offset = slot.offset + headers;
    previous = slot;
  }
}

}  // namespace

LoadedPlan::LoadedPlan(ExecutionPlan plan, WaitDescriber describer)
    : describer_(std::move(describer)), summary_(summarize(plan)), ranks_(std::move(plan.ranks)) {
  add_slots();
  if (const BoxTable* table = plan.collective.boxes()) add_boxes(*table);
}

void LoadedPlan::add_slots() {
  std::vector<int> first_slots;
  for (RankPlan& rank : ranks_) {
    first_slots.push_back(length(slots_));
    for (const StagingSlot& slot : std::exchange(rank.slots, {}))
      slots_.push_back({.owner = length(first_slots) - 1,
                        .offset = slot.offset,
                        .writer = slot.writer,
                        .step = slot.step});
  }
  for (RankPlan& rank : ranks_) {
    for_each_operand(rank, [&](Operand& operand) {
      if (operand.space == MemorySpace::slot) operand.index += first_slots[operand.rank];
    });
    for (const PlanLevel& level : rank.levels)
      for (const PlanOp& op : level.ops)
        for (const Operand& target : op.targets) {
          if (target.space != MemorySpace::slot) continue;
          SlotDesc& slot = slots_[target.index];
          slot.level = level.index;
          slot.chunks = op.chunks;
          slot.box_elements = op.box_elements;
        }
  }
  set_round_offsets(slots_, summary_.has_boxes);
}

void LoadedPlan::add_boxes(const BoxTable& table) {
  // Entry 2r is the first input box of rank r, and entry 2r + 1 its first output box.
  std::vector<int> first_boxes;
  const auto add = [&](const std::vector<BoxTable::Entry>& entries) {
    first_boxes.push_back(length(boxes_));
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
  for (const BoxTable::Rank& rank : table.ranks) {
    add(rank.inputs);
    add(rank.outputs);
  }
  for (RankPlan& rank : ranks_)
    for_each_operand(rank, [&](Operand& operand) {
      if (operand.space != MemorySpace::slot)
        operand.index +=
            first_boxes[2 * operand.rank + (operand.space == MemorySpace::output ? 1 : 0)];
    });
}

void LoadedPlan::write_part(int rank, ByteWriter& writer) const {
  RankPlan own = this->rank(rank);
  const std::span<const SlotDesc> owned = slots_of(rank);
  std::vector<int> slot_indices(owned.size());
  std::iota(slot_indices.begin(), slot_indices.end(), owned.data() - slots_.data());
  renumber_operands(own, slot_indices,
                    [](const Operand& operand) { return operand.space == MemorySpace::slot; });
  std::vector<SlotDesc> slots(slot_indices.size());
  std::ranges::transform(slot_indices, slots.begin(), [&](int index) { return slots_[index]; });

  std::vector<int> box_indices;
  if (summary_.has_boxes)
    renumber_operands(own, box_indices,
                      [](const Operand& operand) { return operand.space != MemorySpace::slot; });
  std::vector<BoxDesc> boxes;
  std::vector<Axis> axes;
  for (const int index : box_indices) {
    const BoxDesc& box = boxes_[index];
    const int first_axis = length(axes);
    axes.insert(axes.end(), axes_.begin() + box.first_axis, axes_.begin() + box.end_axis);
    boxes.push_back({box.offset, box.row_elements, first_axis, length(axes)});
  }
  writer(summary_, rank, own, slots, boxes, axes);
}

LoadedPlan::LoadedPlan(ByteReader& reader, WaitDescriber describer)
    : describer_(std::move(describer)), ranks_(1) {
  reader(summary_, first_rank_, ranks_[0], slots_, boxes_, axes_);
}

std::span<const SlotDesc> LoadedPlan::slots_of(int owner) const {
  return std::ranges::equal_range(slots_, owner, {}, &SlotDesc::owner);
}

ElementRange LoadedPlan::elements_in_box(ChunkRange chunks, std::int64_t box_elements) const {
  const auto start_of = [&](int chunk) {
    return even_share(box_elements, summary_.part_chunks, chunk).start;
  };
  const std::int64_t first = start_of(chunks.first);
  return {first, start_of(chunks.first + chunks.count) - first};
}

const SlotDesc& LoadedPlan::awaited_slot(const BlockedWait& wait) const {
  return *std::ranges::lower_bound(slots_of(wait.rank), wait.position, {}, &SlotDesc::offset);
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
