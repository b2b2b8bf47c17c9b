#include <tutti/runtime/transport/rounds.h>

#include <algorithm>
#include <map>

namespace tutti {
namespace {

class RoundBuilder {
 public:
  RoundBuilder(const LoadedPlan& plan, int rank) : plan_(plan), rank_(rank) {}

  std::vector<Round> build() && {
    for (int writer = 0; writer < length(plan_.plan().ranks); ++writer)
      for (const PlanLevel& level : plan_.rank(writer).levels) assign_slots(writer, level);
    for (const PlanLevel& level : plan_.rank(rank_).levels)
      for (PlanOp op : level.ops) {
        for (Operand& source : op.sources) localize(source);
        for (Operand& target : op.targets) localize(target);
        rounds_[level.index].ops.push_back(std::move(op));
      }

    std::vector<Round> rounds;
    rounds.reserve(rounds_.size() + 1);
    for (auto& [level, round] : rounds_) rounds.push_back(std::move(round));
    if (rounds.empty() || !rounds.back().sends.empty() || !rounds.back().receives.empty())
      rounds.emplace_back();
    return rounds;
  }

 private:
  /// Assigns a staging offset to each slot that `writer` writes in `level`, if this rank is the
  /// slot's writer or owner. Adds the messages that carry those slots.
  void assign_slots(int writer, const PlanLevel& level) {
    std::map<Operand, const PlanOp*> slots;
    for (const PlanOp& op : level.ops)
      for (const Operand& target : op.targets)
        if (target.space == MemorySpace::slot && (writer == rank_ || target.rank == rank_))
          slots[target] = &op;

    int previous_owner = none;
    for (const auto& [slot, op] : slots) {
      if (slot.rank != writer) {
        Round& round = rounds_[level.index];
        std::vector<MessageDesc>& messages = writer == rank_ ? round.sends : round.receives;
        if (slot.rank != previous_owner || plan_.has_boxes())
          messages.push_back(start_message(writer, slot, *op));
        messages.back().chunks += op->chunks.count;
      }
      previous_owner = slot.rank;
      offsets_[slot] = next_offset_;
      next_offset_ += op->chunks.count;
    }
  }

  MessageDesc start_message(int writer, const Operand& slot, const PlanOp& op) {
    const bool is_send = writer == rank_;
    const int peer = is_send ? slot.rank : writer;
    return {.peer = peer,
            .offset = ++next_offset_,
            .extent = plan_.extent(op),
            .wait = {is_send ? WaitReason::credit : WaitReason::flag, rank_, peer,
                     plan_.rank(slot.rank).slots[slot.index].offset}};
  }

  /// Rewrites a slot operand to refer to this rank's staging pool.
  void localize(Operand& operand) const {
    if (operand.space == MemorySpace::slot) operand = {operand.space, rank_, offsets_.at(operand)};
  }

  const LoadedPlan& plan_;
  int rank_;
  std::map<int, Round> rounds_;  // By level.
  std::map<Operand, int> offsets_;
  int next_offset_ = 0;  // The first free offset, in chunk slices.
};

}  // namespace

std::vector<Round> make_rounds(const LoadedPlan& plan, int rank) {
  return RoundBuilder(plan, rank).build();
}

std::int64_t round_staging_chunks(const LoadedPlan& plan) {
  std::vector<std::int64_t> chunks(plan.plan().ranks.size(), 1);
  for (int owner = 0; owner < length(chunks); ++owner)
    for (const StagingSlot& slot : plan.rank(owner).slots) {
      chunks[owner] += slot.chunks + 1;
      if (slot.writer != owner) chunks[slot.writer] += slot.chunks + 1;
    }
  return std::ranges::max(chunks);
}

}  // namespace tutti
