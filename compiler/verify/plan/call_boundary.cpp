#include <tutti/compiler/verify/plan/awaited_levels.h>
#include <tutti/compiler/verify/plan/call_boundary.h>
#include <tutti/compiler/verify/plan/plan_index.h>

#include <algorithm>

namespace tutti::plan_verifier {

void check_entry(const ExecutionPlan& plan) {
  if (plan.options.sync == SyncMode::signals) return;
  if (plan.options.access == AccessMode::direct)
    reject(call_boundary, "direct access needs an entry barrier, which a plan with flags lacks");
  for_each_op(plan, [](const OpId& id, const PlanOp& op) {
    for (const Operand& source : op.sources)
      if (source.rank != id.rank)
        reject(call_boundary, "{} reads {}, but a plan with flags has no entry barrier",
               describe(id), describe(source));
  });
}

void check_exit(const ExecutionPlan& plan) {
  if (plan.options.access == AccessMode::staged) return;
  std::vector<AwaitedLevels> awaited;  // Indexed by rank: all its waits up to its exit.
  for (const RankPlan& rank : plan.ranks) {
    awaited.emplace_back().add(rank.exit_waits);
    for (const PlanLevel& level : rank.levels) awaited.back().add(level.waits);
  }
  for_each_op(plan, [&](const OpId& id, const PlanOp& op) {
    const auto check = [&](const Operand& operand) {
      if (operand.space != MemorySpace::slot && operand.rank != id.rank &&
          !awaited[operand.rank].covers(id.rank, id.level))
        reject(call_boundary, "{} touches {}, which may have left the call by then", describe(id),
               describe(operand));
    };
    std::ranges::for_each(op.sources, check);
    std::ranges::for_each(op.targets, check);
  });
}

void check_slot_reuse(const ExecutionPlan& plan) {
  std::vector<std::vector<int>> credit_waits;  // Indexed by rank. Each list is sorted.
  for (const RankPlan& rank : plan.ranks)
    std::ranges::sort(credit_waits.emplace_back(rank.credit_waits));
  for_each_op(plan, [&](const OpId& id, const PlanOp& op) {
    for (const Operand& source : op.sources) {
      if (source.space != MemorySpace::slot) continue;
      const int writer = plan.ranks[source.rank].slots[source.index].writer;
      if (writer != id.rank && !std::ranges::binary_search(credit_waits[writer], id.rank))
        reject(slot_reuse, "{} reads {}, which rank {} writes again without waiting for a credit",
               describe(id), describe(source), writer);
    }
  });
}

}  // namespace tutti::plan_verifier
