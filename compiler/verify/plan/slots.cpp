#include <tutti/compiler/verify/plan/slots.h>

#include <algorithm>
#include <climits>
#include <utility>

namespace tutti::plan_verifier {
namespace {

class SlotChecker {
 public:
  explicit SlotChecker(const PlanIndex& index)
      : index_(index), plan_(index.plan()), uses_(index.slot_count()) {}

  void run() {
    for_each_op(plan_, [&](const OpId& id, const PlanOp& op) {
      for (const Operand& target : op.targets)
        if (target.space == MemorySpace::slot) check_write(id, op, target);
    });
    for_each_op(plan_, [&](const OpId& id, const PlanOp& op) {
      for (const Operand& source : op.sources)
        if (source.space == MemorySpace::slot) check_read(id, op, source);
    });
    for (int rank = 0; rank < length(plan_.ranks); ++rank) {
      check_all_used(rank);
      check_layout(rank);
    }
  }

 private:
  struct SlotUse {
    OpId writer{};
    ChunkRange chunks{};
    bool is_read = false;
    std::int64_t box_elements = 0;
  };

  SlotUse& use_of(const Operand& slot) { return uses_[index_.location(slot, 0)]; }

  void check_write(const OpId& id, const PlanOp& op, const Operand& target) {
    const StagingSlot& slot = plan_.ranks[target.rank].slots[target.index];
    SlotUse& use = use_of(target);
    if (use.writer.exists())
      reject(malformed, "{} writes {}, and so does {}", describe(id), describe(target),
             describe(use.writer));
    if (slot.writer != id.rank || slot.chunks != op.chunks.count)
      reject(malformed, "{} writes {} chunks to {}, which is declared for {} chunks from rank {}",
             describe(id), op.chunks.count, describe(target), slot.chunks, slot.writer);
    use = {.writer = id, .chunks = op.chunks, .box_elements = op.box_elements};
  }

  void check_read(const OpId& id, const PlanOp& op, const Operand& source) {
    SlotUse& use = use_of(source);
    if (!use.writer.exists())
      reject(uninitialized, "{} reads {}, which nothing writes", describe(id), describe(source));
    if (use.chunks != op.chunks || use.box_elements != op.box_elements)
      reject(malformed, "{} reads {}, which {} writes with other chunks or another box size",
             describe(id), describe(source), describe(use.writer));
    // Polling a flag is a wait, so it follows the same rule as the waits in waits.h.
    if (plan_.options.sync == SyncMode::flags && use.writer.level >= id.level)
      reject(deadlock, "{} polls {}, but its writer is not at a lower level: {}", describe(id),
             describe(source), describe(use.writer));
    use.is_read = true;
  }

  void check_all_used(int rank) {
    for (int index = 0; index < length(plan_.ranks[rank].slots); ++index) {
      const Operand slot{MemorySpace::slot, rank, index};
      const SlotUse& use = use_of(slot);
      if (!use.writer.exists()) reject(malformed, "nothing writes or reads {}", describe(slot));
      if (!use.is_read)
        reject(slot_reuse,
               "{} writes {}, which nothing reads, so the store may land in a later call",
               describe(use.writer), describe(slot));
    }
  }

  void check_layout(int rank) {
    const std::vector<StagingSlot>& slots = plan_.ranks[rank].slots;
    // The writer and level of each run of adjacent slots that have them in common.
    std::vector<std::pair<int, int>> runs;
    int end = 0;
    for (int index = 0; index < length(slots); ++index) {
      const Operand operand{MemorySpace::slot, rank, index};
      const StagingSlot& slot = slots[index];
      if (slot.offset < end || slot.offset > INT_MAX - slot.chunks)
        reject(malformed, "{} has offset {}, which is in use or out of range", describe(operand),
               slot.offset);
      const std::pair key(slot.writer, use_of(operand).writer.level);
      if (runs.empty() || runs.back() != key || slot.offset != end) runs.push_back(key);
      end = slot.offset + slot.chunks;
    }
    std::ranges::sort(runs);
    if (const auto split = std::ranges::adjacent_find(runs); split != runs.end())
      reject(malformed, "the slots of rank {} that rank {}, level {} writes are not adjacent", rank,
             split->first, split->second);
  }

  const PlanIndex& index_;
  const ExecutionPlan& plan_;
  std::vector<SlotUse> uses_;  // Indexed by location.
};

}  // namespace

void check_slots(const PlanIndex& index) { SlotChecker(index).run(); }

}  // namespace tutti::plan_verifier
