#include <tutti/compiler/schedule/xml.h>
#include <tutti/compiler/synthesis/synthesize.h>
#include <tutti/dsl/support/text.h>
#include <tutti/tools/cli/flags.h>
#include <tutti/tools/cli/forecast.h>
#include <tutti/tools/cli/heap.h>
#include <tutti/tools/cli/loadings.h>
#include <tutti/tools/cli/output.h>
#include <tutti/tools/cli/progress_line.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace tutti::cli {
namespace {

struct Synthesis {
  Candidate candidate;
  Forecast forecast;
};

Synthesis synthesize(const Topology& topology, const Goal& goal,
                     std::optional<std::int64_t> bytes) {
  const ProgressLine progress(fmt::format("synthesizing for {}", name(goal.target())));
  const Candidate candidate = Synthesizer(topology, goal).best_for(bytes);
  const std::int64_t size = bytes.value_or(large_message_bytes);
  return {candidate,
          {size, candidate.simulator.time(size), candidate.simulator.link_algbw(),
           bound_algbw(topology, candidate.recipe.program->collective())}};
}

std::string describe_cost(Target target, const Forecast& fitted, const Forecast& unlimited) {
  const double of_links = 1 - fitted.link_algbw.value_or(1) / unlimited.link_algbw.value_or(1);
  const double of_speed = 1 - unlimited.time / fitted.time;
  constexpr double noticeable = 0.0005;
  if (std::max(of_links, of_speed) < noticeable)
    return fmt::format("  the limits of {} cost no bandwidth", name(target));
  return fmt::format(
      "  the limits of {} cost {:.1f}% of what the link loads allow, and {:.1f}% of the predicted "
      "algbw",
      name(target), 100 * std::max(of_links, 0.0), 100 * std::max(of_speed, 0.0));
}

/// Trees reach these bounds unless fixed routes keep them from some links.
bool is_held_by_routes(const Topology& topology, CollectiveKind kind, const Forecast& forecast) {
  return kind != CollectiveKind::allreduce && kind != CollectiveKind::alltoall &&
         topology.vertices() > topology.ranks() &&
         forecast.link_algbw.value_or(0) < 0.98 * forecast.bound.value_or(0);
}

}  // namespace

Status synthesize_command(const SynthesizeArguments& arguments) {
  require_apart(arguments.goal.output.file, {arguments.goal.model.topology.name});
  const Topology topology = topology_of(arguments.goal.model.topology);
  const std::optional<std::int64_t> bytes = size_flag("--bytes", arguments.bytes);
  Goal goal = goal_of(arguments.goal, topology);
  goal.options.name = fmt::format("{}_synthesized", name(goal.kind));
  // The size that it is made for must be one that selects it.
  if (!goal.options.max_bytes && bytes >= large_message_bytes)
    goal.options.max_bytes = 2 * bytes.value_or(0);
  if (bytes && (bytes < goal.options.min_bytes ||
                (goal.options.max_bytes > 0 && bytes > goal.options.max_bytes)))
    throw UsageError("--bytes is outside the sizes from --min-bytes to --max-bytes");
  ScheduleOutput output(arguments.goal.output);
  if (topology.ranks() > 16) keep_heap_on_huge_pages();

  const auto [candidate, forecast] = synthesize(topology, goal, bytes);
  std::optional<Forecast> unlimited;
  if (goal.target() != Target::tutti) {
    Goal free = goal;
    free.options.target.reset();
    unlimited = synthesize(topology, free, bytes).forecast;
  }

  const VerifiedSchedule& verified = candidate.verified;
  print_findings(verified.verdict().warnings);
  if (!output.write(verified.schedule()) && !arguments.goal.json)
    write_xml(verified.schedule(), print_result);
  if (arguments.goal.json) {
    Json object = to_json(forecast);
    object["method"] = candidate.recipe.method;
    object["protocol"] = name(verified.schedule().protocol);
    object["count_multiple"] = verified.verdict().count_multiple;
    object["unlimited"] = unlimited ? to_json(*unlimited) : Json();
    print_json(object);
  }
  print_message(fmt::format("{}: {}\n  method      {}, under {}\n{}",
                            arguments.goal.output.file.value_or(topology.name()),
                            summarize(verified), candidate.recipe.method,
                            name(verified.schedule().protocol), describe(forecast)));
  if (!bytes && is_held_by_routes(topology, goal.kind, unlimited.value_or(forecast)))
    print_message("  the bound counts every path, but two ranks talk only over their widest");
  if (unlimited) print_message(describe_cost(goal.target(), forecast, *unlimited));
  print_message(describe_loadings(verified.verdict()));
  return Status::fine;
}

}  // namespace tutti::cli
