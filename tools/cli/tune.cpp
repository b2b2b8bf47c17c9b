// `tutti tune`: finds the fastest predicted schedule for each range of sizes, and writes the
// schedules to a folder.
#include <tutti/compiler/schedule/targets.h>
#include <tutti/dsl/support/text.h>
#include <tutti/programs/tuning_programs.h>
#include <tutti/tools/cli/flags.h>
#include <tutti/tools/cli/model_flags.h>
#include <tutti/tools/cli/progress_line.h>
#include <tutti/tools/cli/reports/tuning_report.h>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

namespace tutti::cli {
namespace {

/// Returns instructions for making the target runtime load the folder.
std::string describe_how_to_load(const Tuning& tuning, const TuningFolder& folder, const Goal& goal,
                                 const std::string& path) {
  if (goal.target() == Target::tutti)
    return "load the folder with Communicator::load_folder(\"" + path + "\")";
  if (goal.target() == Target::mscclpp)
    return "make an ExecutionPlan of each file, and run the one whose range has the call's size";
  if (goal.target() != Target::msccl)
    return fmt::format("set MSCCL_ALGO_DIR to {}{}", path,
                       goal.target() == Target::rccl ? ", and RCCL_MSCCL_FORCE_ENABLE to 1" : "");
  std::vector<std::string> paths;
  for (int range = 0; range < length(tuning.ranges); ++range)
    paths.push_back(folder.path_of(range));
  const Tuning::Row& worst = *std::ranges::max_element(
      tuning.rows, {}, [](const Tuning::Row& row) { return row.time / row.best_time; });
  return fmt::format(
      "msccl loads only {} files, which costs at most {:.0f}% in time, at {}\n"
      "set NCCL_ALGO to MSCCL,RING,TREE, and MSCCL_XML_FILES to {}",
      rules_of(Target::msccl).max_schedules, 100 * (worst.time / worst.best_time - 1),
      format_size(worst.bytes), fmt::join(paths, ":"));
}

/// Prints each distinct warning once, because the files share most of their warnings.
void print_distinct_warnings(const Tuning& tuning) {
  std::set<std::string> seen;
  for (const Tuning::Range& range : tuning.ranges)
    for (const Finding& warning : range.candidate.verified.verdict().warnings)
      if (seen.insert(warning.diagnostic.message).second) print_findings({warning});
}

Tuning tune_with_progress(const Topology& topology, const Goal& goal) {
  ProgressLine progress("tuning");
  return tune(topology, goal, built_in_tuning_programs(goal), [&](std::string_view activity) {
    progress.show(fmt::format("tuning: {}", activity));
  });
}

}  // namespace

ExitCode tune_command(const GoalArguments& arguments) {
  const Topology topology = parse_topology_flags(arguments.model.topology);
  const Goal goal = parse_goal(arguments, topology);
  goal.check(topology);
  const std::string path = arguments.output.file.value_or("");
  const TuningFileNames names(goal, topology.ranks());
  const TuningFolder folder(path, names);

  const Tuning tuning = tune_with_progress(topology, goal);
  folder.write(tuning);
  if (goal.target() != Target::tutti) {
    print_distinct_warnings(tuning);
    print_message(goal.target() == Target::mscclpp
                      ? "MSCCL++ throws unless each chunk of a call is a multiple of 16 bytes"
                      : "a call whose count is not a multiple of its file's chunks silently falls "
                        "back to NCCL");
  }
  if (arguments.json)
    print_json(to_json(tuning, names));
  else
    print_result(to_text(tuning, names));
  print_message(fmt::format("{}: {}, verified, of {} that were tried\n{}", path,
                            pluralize(length(tuning.ranges), "schedule"), tuning.tried,
                            describe_how_to_load(tuning, folder, goal, path)));
  return ExitCode::success;
}

}  // namespace tutti::cli
