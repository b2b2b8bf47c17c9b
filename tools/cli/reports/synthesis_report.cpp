#include <tutti/compiler/resolved_options.h>
#include <tutti/compiler/synthesis/synthesize.h>
#include <tutti/tools/cli/reports/schedule_summary.h>
#include <tutti/tools/cli/reports/synthesis_report.h>
#include <tutti/tools/cli/reports/target_support.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace tutti::cli {
namespace {

SynthesisReport synthesize_for_target(const Topology& topology, const Goal& goal,
                                      std::optional<std::int64_t> bytes, const Progress& progress) {
  progress(fmt::format("synthesizing for {}", name(goal.target())));
  // MSCCL++ has no fallback for a size that the chunks do not divide.
  const auto chunks = goal.target() == Target::mscclpp ? Synthesizer::Chunks::powers_of_two
                                                       : Synthesizer::Chunks::any;
  const Candidate candidate = Synthesizer(topology, goal, chunks).best_for(bytes);
  const std::int64_t size = bytes.value_or(large_message_bytes);
  return {candidate,
          goal.target(),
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

SynthesisReport synthesize(const Topology& topology, Goal goal, std::optional<std::int64_t> bytes,
                           const Progress& progress) {
  goal.options.name = fmt::format("{}_synthesized", name(goal.kind));
  // `max_bytes` defaults to 1 GiB. Raise it if the schedule is synthesized for a larger size.
  if (!goal.options.max_bytes && bytes >= default_max_bytes)
    goal.options.max_bytes = 2 * bytes.value_or(0);
  if (bytes && (bytes < goal.options.min_bytes ||
                (goal.options.max_bytes > 0 && bytes > goal.options.max_bytes)))
    throw UsageError("--bytes is outside the sizes from --min-bytes to --max-bytes");

  SynthesisReport report = synthesize_for_target(topology, goal, bytes, progress);
  if (goal.target() != Target::tutti) {
    goal.options.target.reset();
    report.unlimited = synthesize_for_target(topology, goal, bytes, progress).estimate;
  }
  report.limited_by_routes =
      !bytes &&
      is_limited_by_routes(topology, goal.kind, report.unlimited.value_or(report.estimate));
  return report;
}

std::string to_text(const SynthesisReport& report) {
  const VerifiedSchedule& verified = report.candidate.verified;
  std::string text = fmt::format("{}\n  method      {}, under {}\n{}\n", summarize(verified),
                                 report.candidate.request.method,
                                 name(verified.schedule().protocol), describe(report.estimate));
  if (report.limited_by_routes)
    text += "  the bound counts every path, but two ranks talk only over their widest path\n";
  if (report.unlimited)
    text += describe_cost_of_limits(report.target, report.estimate, *report.unlimited) + "\n";
  return text + describe_target_support(verified.verdict());
}

Json to_json(const SynthesisReport& report) {
  const VerifiedSchedule& verified = report.candidate.verified;
  Json object = to_json(report.estimate);
  object["method"] = report.candidate.request.method;
  object["protocol"] = name(verified.schedule().protocol);
  object["count_multiple"] = verified.verdict().count_multiple;
  object["unlimited"] = report.unlimited ? to_json(*report.unlimited) : Json();
  return object;
}

}  // namespace tutti::cli
