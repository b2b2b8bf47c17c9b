// `tutti synthesize`: generates a verified schedule for a topology, and reports its predicted
// performance.
#include <tutti/compiler/resolved_options.h>
#include <tutti/compiler/schedule/xml.h>
#include <tutti/compiler/synthesis/synthesize.h>
#include <tutti/dsl/support/text.h>
#include <tutti/tools/cli/estimate.h>
#include <tutti/tools/cli/flags.h>
#include <tutti/tools/cli/heap.h>
#include <tutti/tools/cli/progress_line.h>
#include <tutti/tools/cli/schedule_output.h>
#include <tutti/tools/cli/target_support.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace tutti::cli {
namespace {

struct SynthesisResult {
  Candidate candidate;
  Estimate estimate;
};

SynthesisResult synthesize_with_progress(const Topology& topology, const Goal& goal,
                                         std::optional<std::int64_t> bytes) {
  const ProgressLine progress(fmt::format("synthesizing for {}", name(goal.target())));
  const Candidate candidate = Synthesizer(topology, goal).best_for(bytes);
  const std::int64_t size = bytes.value_or(large_message_bytes);
  return {candidate,
          {size, candidate.simulator.time(size), candidate.simulator.link_algbw(),
           bound_algbw(topology, candidate.request.program->collective())}};
}

/// Describes the bandwidth lost to the target's limits. `fitted` is the estimate for the schedule
/// that respects them, and `unlimited` is for a schedule synthesized without them.
std::string describe_cost_of_limits(Target target, const Estimate& fitted,
                                    const Estimate& unlimited) {
  const double link_loss = 1 - fitted.link_algbw.value_or(1) / unlimited.link_algbw.value_or(1);
  const double algbw_loss = 1 - unlimited.time / fitted.time;
  constexpr double noticeable = 0.0005;
  if (std::max(link_loss, algbw_loss) < noticeable)
    return fmt::format("  the limits of {} cost no bandwidth", name(target));
  return fmt::format(
      "  the limits of {} cost {:.1f}% of what the link loads allow, and {:.1f}% of the predicted "
      "algbw",
      name(target), 100 * std::max(link_loss, 0.0), 100 * std::max(algbw_loss, 0.0));
}

/// Returns whether fixed routes are the likely reason that the schedule misses the bound. The bound
/// counts every path through the switches, but each pair of ranks uses only one route. Except for
/// allreduce and alltoall, synthesis reaches the bound unless those routes leave bandwidth unused.
bool is_limited_by_routes(const Topology& topology, CollectiveKind kind, const Estimate& estimate) {
  return kind != CollectiveKind::allreduce && kind != CollectiveKind::alltoall &&
         topology.vertices() > topology.ranks() &&
         estimate.link_algbw.value_or(0) < 0.98 * estimate.bound.value_or(0);
}

}  // namespace

ExitCode synthesize_command(const SynthesizeArguments& arguments) {
  require_output_not_input(arguments.goal.output.file, {arguments.goal.model.topology.name});
  const Topology topology = parse_topology_flags(arguments.goal.model.topology);
  const std::optional<std::int64_t> bytes = size_flag("--bytes", arguments.bytes);
  Goal goal = parse_goal(arguments.goal, topology);
  goal.options.name = fmt::format("{}_synthesized", name(goal.kind));
  // `max_bytes` defaults to 1 GiB. Raise it if the schedule is synthesized for a larger size.
  if (!goal.options.max_bytes && bytes >= default_max_bytes)
    goal.options.max_bytes = 2 * bytes.value_or(0);
  if (bytes && (bytes < goal.options.min_bytes ||
                (goal.options.max_bytes > 0 && bytes > goal.options.max_bytes)))
    throw UsageError("--bytes is outside the sizes from --min-bytes to --max-bytes");
  ScheduleOutput output(arguments.goal.output);
  if (topology.ranks() > 16) keep_heap_on_huge_pages();

  const auto [candidate, estimate] = synthesize_with_progress(topology, goal, bytes);
  std::optional<Estimate> unlimited;
  if (goal.target() != Target::tutti) {
    Goal unlimited_goal = goal;
    unlimited_goal.options.target.reset();
    unlimited = synthesize_with_progress(topology, unlimited_goal, bytes).estimate;
  }

  const VerifiedSchedule& verified = candidate.verified;
  print_findings(verified.verdict().warnings);
  if (!output.write(verified.schedule()) && !arguments.goal.json)
    write_xml(verified.schedule(), print_result);
  if (arguments.goal.json) {
    Json object = to_json(estimate);
    object["method"] = candidate.request.method;
    object["protocol"] = name(verified.schedule().protocol);
    object["count_multiple"] = verified.verdict().count_multiple;
    object["unlimited"] = unlimited ? to_json(*unlimited) : Json();
    print_json(object);
  }
  print_message(fmt::format("{}: {}\n  method      {}, under {}\n{}",
                            arguments.goal.output.file.value_or(topology.name()),
                            summarize(verified), candidate.request.method,
                            name(verified.schedule().protocol), describe(estimate)));
  if (!bytes && is_limited_by_routes(topology, goal.kind, unlimited.value_or(estimate)))
    print_message("  the bound counts every path, but two ranks talk only over their widest path");
  if (unlimited) print_message(describe_cost_of_limits(goal.target(), estimate, *unlimited));
  print_message(describe_target_support(verified.verdict()));
  return ExitCode::success;
}

}  // namespace tutti::cli
