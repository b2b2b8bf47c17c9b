#include <tutti/runtime/transport/rounds.h>

#include <algorithm>
#include <map>
#include <utility>

namespace tutti {
namespace {

class RoundBuilder {
 public:
  RoundBuilder(const LoadedPlan& plan, int rank, const std::function<bool(int)>& is_mapped)
      : plan_(plan), rank_(rank), is_mapped_(is_mapped) {}

  std::vector<Round> build() && {
    for (const SlotDesc& slot : plan_.slots_of(rank_)) {
      next_offset_ = slot.round_offset + slot.chunks.count;
      if (slot.writer != rank_) add_receive(slot);
    }
    for (const PlanLevel& level : plan_.rank(rank_).levels) add_level(level);

    std::vector<Round> rounds;
    rounds.reserve(rounds_.size() + 1);
    for (auto& [level, round] : rounds_) rounds.push_back(std::move(round));
    if (rounds.empty() || rounds.back().has_messages()) rounds.emplace_back();
    return rounds;
  }

 private:
  bool continues(const std::vector<MessageDesc>& messages, int peer) const {
    return !messages.empty() && messages.back().peer == peer && !plan_.summary().has_boxes;
  }

  void add_receive(const SlotDesc& slot) {
    Round& round = rounds_[slot.level];
    if (is_mapped_(slot.writer)) return round.waits.push_back(slot.writer);
    if (!continues(round.receives, slot.writer))
      round.receives.push_back({.peer = slot.writer,
                                .offset = slot.round_offset,
                                .extent = plan_.extent(slot),
                                .wait = {WaitReason::flag, rank_, slot.writer, slot.offset}});
    round.receives.back().chunks += slot.chunks.count;
  }

  /// Returns the operand that an operation stores to in order to fill a peer's slot.
  Operand add_send(const SlotDesc& slot) {
    Round& round = rounds_[slot.level];
    if (is_mapped_(slot.owner)) {
      round.signals.push_back(slot.owner);
      return {MemorySpace::slot, slot.owner, slot.round_offset};
    }
    if (!continues(round.sends, slot.owner))
      round.sends.push_back({.peer = slot.owner,
                             .offset = ++next_offset_,
                             .extent = plan_.extent(slot),
                             .wait = {WaitReason::credit, rank_, slot.owner, slot.offset}});
    round.sends.back().chunks += slot.chunks.count;
    return {MemorySpace::slot, rank_,
            std::exchange(next_offset_, next_offset_ + slot.chunks.count)};
  }

  void add_level(const PlanLevel& level) {
    std::vector<PlanOp>& ops = rounds_[level.index].ops = level.ops;
    std::map<int, Operand*> remote_targets;  // Sorted by slot, and so by owner and offset.
    const auto localize = [&](Operand& operand) {
      if (operand.space != MemorySpace::slot) return;
      if (operand.rank == rank_)
        operand.index = plan_.slot(operand).round_offset;
      else
        remote_targets[operand.index] = &operand;
    };
    for (PlanOp& op : ops) {
      std::ranges::for_each(op.sources, localize);
      std::ranges::for_each(op.targets, localize);
    }
    for (const auto& [index, target] : remote_targets) *target = add_send(plan_.slot(*target));
  }

  const LoadedPlan& plan_;
  int rank_;
  const std::function<bool(int)>& is_mapped_;
  std::map<int, Round> rounds_;  // By level.
  int next_offset_ = 0;          // The first free offset, in chunk slices.
};

}  // namespace

std::vector<Round> make_rounds(const LoadedPlan& plan, int rank,
                               const std::function<bool(int)>& is_mapped) {
  return RoundBuilder(plan, rank, is_mapped).build();
}

}  // namespace tutti
