// `tutti explain`: lowers a schedule and prints its execution plan.
#include <tutti/compiler/lower_to_plan.h>
#include <tutti/dsl/support/text.h>
#include <tutti/tools/cli/console.h>
#include <tutti/tools/cli/flags.h>
#include <tutti/tools/cli/plan_listing.h>
#include <tutti/tools/cli/progress_line.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace tutti::cli {
namespace {

/// Counts summed over all ranks. Reads and writes are in units of the schedule's chunks.
struct PlanTotals {
  std::int64_t ops = 0;
  std::int64_t chunk_reads = 0;
  std::int64_t chunk_writes = 0;
  std::int64_t signals = 0;
  std::int64_t slot_chunks = 0;
};

PlanTotals totals_of(const ExecutionPlan& plan) {
  PlanTotals totals;
  for (const RankPlan& rank : plan.ranks) {
    totals.slot_chunks += rank.slot_chunks();
    for (const PlanLevel& level : rank.levels) {
      totals.ops += std::ssize(level.ops);
      totals.signals += std::ssize(level.signals);
      for (const PlanOp& op : level.ops) {
        totals.chunk_reads += std::ssize(op.sources) * op.chunks.count;
        totals.chunk_writes += std::ssize(op.targets) * op.chunks.count;
      }
    }
  }
  return totals;
}

/// Loads the schedule, and lowers it as the CUDA backend does for calls that synchronize with
/// signals. The backend's low-latency plans, which use flags, are not shown.
ExecutionPlan lower_file(const ExplainArguments& arguments) {
  const LoweringOptions options{.access = static_cast<AccessMode>(parse_choice(
                                    "access mode", access_mode_names, arguments.access)),
                                .sync = SyncMode::signals,
                                .initiator = Initiator::sender,
                                .max_sources = 8,
                                .max_targets = 8};
  std::optional<bool> in_place;
  if (arguments.in_place) in_place = parse_bool("--in-place", *arguments.in_place);

  ProgressLine progress("reading " + arguments.file);
  const VerifiedSchedule schedule = VerifiedSchedule::load(arguments.file);
  progress.show("lowering " + arguments.file);
  return lower_to_plan(schedule, build_dataflow(schedule, in_place.value_or(schedule.allows(true))),
                       options);
}

std::string plan_summary_text(const std::string& file, const ExecutionPlan& plan) {
  const Collective& collective = plan.collective;
  const PlanTotals totals = totals_of(plan);
  return fmt::format(
      "{}: {} on {}, {}, with {} access\n{}, {}, {}, {}, {}, {}\n", file, to_string(collective),
      pluralize(collective.ranks(), "rank"), collective.in_place() ? "in place" : "out of place",
      name(plan.options.access), pluralize(plan.levels, "level"),
      pluralize(totals.ops, "operation"), pluralize(totals.chunk_reads, "chunk read"),
      pluralize(totals.chunk_writes, "chunk write"), pluralize(totals.signals, "signal"),
      pluralize(totals.slot_chunks, "slot chunk"));
}

Json plan_summary_json(const ExecutionPlan& plan) {
  const PlanTotals totals = totals_of(plan);
  return {{"collective", plan.collective.name()},
          {"ranks", plan.collective.ranks()},
          {"in_place", plan.collective.in_place()},
          {"access", name(plan.options.access)},
          {"levels", plan.levels},
          {"operations", totals.ops},
          {"chunk_reads", totals.chunk_reads},
          {"chunk_writes", totals.chunk_writes},
          {"signals", totals.signals},
          {"slot_chunks", totals.slot_chunks}};
}

}  // namespace

ExitCode explain_command(const ExplainArguments& arguments) {
  const std::optional<int> rank = integer_flag("--rank", arguments.rank);
  if (rank && arguments.json)
    throw UsageError("--json prints the totals of all ranks, so it takes no --rank");
  const ExecutionPlan plan = lower_file(arguments);
  if (rank && (*rank < 0 || *rank >= plan.collective.ranks()))
    throw UsageError(fmt::format("--rank is {}, but the schedule has ranks 0 to {}", *rank,
                                 plan.collective.ranks() - 1));
  if (arguments.json)
    print_json(plan_summary_json(plan));
  else
    print_result(plan_summary_text(arguments.file, plan) +
                 (rank ? list_rank(plan, *rank) : list_plan(plan)));
  return ExitCode::success;
}

}  // namespace tutti::cli
