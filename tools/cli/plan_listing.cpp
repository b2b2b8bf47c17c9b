#include <tutti/dsl/support/text.h>
#include <tutti/tools/cli/plan_listing.h>

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>

namespace tutti::cli {
namespace {

/// Returns, for example, "output[0]@3".
std::string format_operand(const Operand& operand) {
  return fmt::format("{}[{}]@{}", name(operand.space), operand.index, operand.rank);
}

/// Sorts the targets, whose order does not matter, and merges the same index on consecutive ranks
/// into a range such as "output[0]@0-7".
std::string format_targets(std::vector<Operand> targets) {
  std::ranges::sort(targets, {}, [](const Operand& target) {
    return std::tuple(target.space, target.index, target.rank);
  });
  std::string text;
  for (auto first = targets.begin(); first != targets.end();) {
    const auto end = std::adjacent_find(first, targets.end(), [](Operand a, const Operand& b) {
      ++a.rank;
      return a != b;
    });
    const auto last = end == targets.end() ? end - 1 : end;
    text += (text.empty() ? "" : ", ") + format_operand(*first);
    if (last != first) text += fmt::format("-{}", last->rank);
    first = last + 1;
  }
  return text;
}

std::string format_sources(const std::vector<Operand>& sources) {
  std::string text;
  for (const Operand& source : sources)
    text += (text.empty() ? "" : " + ") + format_operand(source);
  return text.empty() ? "identity" : text;
}

std::string format_op(const PlanOp& op, int chunks_per_part) {
  const auto [first, count] = op.chunks;
  std::string text;
  if (count < chunks_per_part)
    text = count == 1 ? fmt::format("chunk {}: ", first)
                      : fmt::format("chunks {}-{}: ", first, first + count - 1);
  text += format_targets(op.targets) + " = " + format_sources(op.sources);
  if (op.divisor != 1) text += fmt::format("  (avg: / {})", op.divisor);
  if (op.box_elements != 0) text += fmt::format("  (box of {})", op.box_elements);
  return text;
}

/// Returns, for example, "level 0 of ranks 1-3; level 2 of rank 5".
std::string format_waits(const std::vector<PlanWait>& waits) {
  std::map<int, std::vector<int>> peers_by_level;
  for (const PlanWait& wait : waits) peers_by_level[wait.level].push_back(wait.peer);
  std::string text;
  for (const auto& [level, peers] : peers_by_level)
    text += fmt::format("{}level {} of {}", text.empty() ? "" : "; ", level, format_ranks(peers));
  return text;
}

}  // namespace

std::string list_rank(const ExecutionPlan& plan, int rank) {
  const RankPlan& rank_plan = plan.ranks[rank];
  std::string text = fmt::format("\nrank {}\n", rank);
  if (rank_plan.levels.empty()) text += "  no operations\n";
  if (!rank_plan.credit_waits.empty())
    text += fmt::format("  wait for credit from {}\n", format_ranks(rank_plan.credit_waits));
  for (const PlanLevel& level : rank_plan.levels) {
    text += fmt::format("  level {}\n", level.index);
    if (!level.waits.empty()) text += fmt::format("    wait for {}\n", format_waits(level.waits));
    for (const PlanOp& op : level.ops)
      text += fmt::format("    {}\n", format_op(op, plan.collective.config().chunks));
    if (!level.signals.empty()) text += fmt::format("    signal {}\n", format_ranks(level.signals));
  }
  if (!rank_plan.credit_signals.empty())
    text += fmt::format("  send credit to {}\n", format_ranks(rank_plan.credit_signals));
  if (!rank_plan.exit_waits.empty())
    text += fmt::format("  at exit, wait for {}\n", format_waits(rank_plan.exit_waits));
  return text;
}

std::string list_plan(const ExecutionPlan& plan) {
  constexpr int max_lines = 400;
  std::string text;
  int lines = 0;
  for (int rank = 0; rank < length(plan.ranks); ++rank)
    for (const char character : list_rank(plan, rank)) {
      if (lines == max_lines)
        return text +
               fmt::format("\nThe listing stops within rank {}. --rank R shows all of rank R.\n",
                           rank);
      text += character;
      if (character == '\n') ++lines;
    }
  return text;
}

}  // namespace tutti::cli
