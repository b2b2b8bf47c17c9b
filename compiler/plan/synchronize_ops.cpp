// Implements the `synchronize_ops` pass of op_graph.h.
#include <tutti/compiler/plan/op_graph.h>

#include <algorithm>
#include <tuple>
#include <unordered_map>

namespace tutti {
namespace {

/// Gives each slot its index and offset. The slots that one rank writes in one level are adjacent.
void number_slots(OpGraph& graph, ExecutionPlan& plan) {
  // Each key is the writer's level, the writer's rank, and the stored value.
  std::vector<std::tuple<int, int, int>> keys;
  for (int value = 0; value < length(graph.stored); ++value) {
    if (graph.stored[value].operand.space != MemorySpace::slot) continue;
    const OpGraph::Op& writer = graph.ops[graph.stored[value].writer];
    keys.emplace_back(writer.level, writer.rank, value);
  }
  std::ranges::sort(keys);
  for (const auto& [writer_level, writer_rank, value] : keys) {
    auto& [operand, writer, step] = graph.stored[value];
    RankPlan& owner = plan.ranks[operand.rank];
    operand.index = length(owner.slots);
    owner.slots.push_back({owner.slot_chunks(), graph.ops[writer].chunks.count, writer_rank, step});
  }
}

/// Returns the operations' indices, sorted by rank and level. Within a level, a rank starts with
/// the operations on the next rank, so that the ranks do not all access one peer at the same time.
std::vector<int> sorted_ops(const OpGraph& graph, int ranks) {
  std::vector<std::tuple<int, int, int, int>> keys;
  for (int index = 0; index < length(graph.ops); ++index) {
    const OpGraph::Op& op = graph.ops[index];
    int peer = graph.stored[op.targets.back()].operand.rank;
    if (peer == op.rank && !op.sources.empty()) peer = graph.stored[op.sources[0]].operand.rank;
    keys.emplace_back(op.rank, op.level, (peer - op.rank + ranks - 1) % ranks, index);
  }
  std::ranges::sort(keys);
  std::vector<int> order(keys.size());
  std::ranges::transform(keys, order.begin(), [](const auto& key) { return std::get<3>(key); });
  return order;
}

/// Appends the operation to its rank's plan. Adds a wait for each dependency on another rank,
/// except that with flags the operation polls its sources instead. Each peer whose input or output
/// the operation touches gets an exit wait for it. For each slot that it reads and that another
/// rank writes, adds a credit from this rank to the writer.
void append_op(const OpGraph& graph, const OpGraph::Op& op, ExecutionPlan& plan) {
  std::vector<PlanLevel>& levels = plan.ranks[op.rank].levels;
  if (levels.empty() || levels.back().index != op.level) levels.push_back({.index = op.level});
  PlanLevel& level = levels.back();
  plan.levels = std::max(plan.levels, op.level + 1);

  const auto depend_on = [&](int other, int step) {
    if (other != none && graph.ops[other].rank != op.rank)
      level.waits.push_back({graph.ops[other].rank, graph.ops[other].level, step});
  };
  const auto access = [&](int value) {
    const auto& [operand, writer, step] = graph.stored[value];
    if (operand.rank != op.rank && operand.space != MemorySpace::slot)
      plan.ranks[operand.rank].exit_waits.push_back({op.rank, op.level, step});
    return operand;
  };

  PlanOp& result = level.ops.emplace_back(
      PlanOp{.chunks = op.chunks, .divisor = op.divisor, .box_elements = op.box_elements});
  result.sources.reserve(op.sources.size());
  result.targets.reserve(op.targets.size());
  for (const int source : op.sources) {
    const auto& [operand, writer, step] = graph.stored[source];
    result.sources.push_back(access(source));
    if (plan.options.sync == SyncMode::signals) depend_on(writer, step);
    if (operand.space == MemorySpace::slot && graph.ops[writer].rank != op.rank) {
      plan.ranks[graph.ops[writer].rank].credit_waits.push_back(op.rank);
      plan.ranks[op.rank].credit_signals.push_back(graph.ops[writer].rank);
    }
  }
  for (const int target : op.targets) result.targets.push_back(access(target));
  for (const int reader : op.war_dependencies) depend_on(reader, none);
}

void sort_unique(std::vector<int>& ranks) {
  std::ranges::sort(ranks);
  ranks.erase(std::ranges::unique(ranks).begin(), ranks.end());
  ranks.shrink_to_fit();
}

/// Removes each wait that another wait for the same peer implies. A peer finishes its levels in
/// order, so a wait for one level covers all lower ones.
void remove_implied_waits(RankPlan& rank) {
  std::unordered_map<int, int> awaited_levels;  // Keyed by peer.
  const auto prune = [&](std::vector<PlanWait>& waits) {
    std::ranges::sort(waits, {}, [](const PlanWait& wait) {
      // Of equal waits, one that names a step makes the better error message.
      return std::tuple(wait.peer, -wait.level, wait.step == none, wait.step);
    });
    int needed = 0;
    for (const PlanWait& wait : waits) {
      int& awaited = awaited_levels.try_emplace(wait.peer, none).first->second;
      if (wait.level <= awaited) continue;
      awaited = wait.level;
      waits[needed++] = wait;
    }
    waits.resize(needed);
    waits.shrink_to_fit();
  };
  for (PlanLevel& level : rank.levels) prune(level.waits);
  prune(rank.exit_waits);
}

void add_signals(ExecutionPlan& plan, int waiter, const std::vector<PlanWait>& waits) {
  for (const PlanWait& wait : waits)
    std::ranges::lower_bound(plan.ranks[wait.peer].levels, wait.level, {}, &PlanLevel::index)
        ->signals.push_back(waiter);
}

}  // namespace

ExecutionPlan synchronize_ops(OpGraph graph, const Collective& collective,
                              const LoweringOptions& options) {
  ExecutionPlan plan{collective, options, 0, std::vector<RankPlan>(collective.ranks())};
  number_slots(graph, plan);
  for (const int op : sorted_ops(graph, collective.ranks())) append_op(graph, graph.ops[op], plan);
  for (int rank = 0; rank < collective.ranks(); ++rank) {
    RankPlan& rank_plan = plan.ranks[rank];
    sort_unique(rank_plan.credit_waits);
    sort_unique(rank_plan.credit_signals);
    remove_implied_waits(rank_plan);
    for (const PlanLevel& level : rank_plan.levels) add_signals(plan, rank, level.waits);
    add_signals(plan, rank, rank_plan.exit_waits);
  }
  return plan;
}

}  // namespace tutti
