// `tutti tune`: finds the fastest predicted schedule for each range of sizes, and writes the
// schedules to a folder.
#include <tutti/compiler/schedule/targets.h>
#include <tutti/compiler/schedule/xml.h>
#include <tutti/compiler/synthesis/tune.h>
#include <tutti/dsl/support/files.h>
#include <tutti/dsl/support/text.h>
#include <tutti/programs/tuning_programs.h>
#include <tutti/tools/cli/estimate.h>
#include <tutti/tools/cli/flags.h>
#include <tutti/tools/cli/progress_line.h>

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <list>
#include <set>

namespace tutti::cli {
namespace {

/// Names and writes the files of one tuning. Tunings for other collectives, rank counts, roots and
/// in-place modes may share the folder. Only schedules are written there, because azure and rccl
/// read every file in the folder as a schedule.
class TuningFolder {
 public:
  TuningFolder(std::string path, const Goal& goal, int ranks)
      : path_(std::move(path)),
        stem_(fmt::format("{}{}-{}ranks-{}-", name(goal.kind),
                          has_root(goal.kind) ? fmt::format("-root{}", goal.root) : "", ranks,
                          goal.in_place ? "inplace" : "outofplace")) {
    std::error_code ignored;
    is_new_ = !std::filesystem::exists(path_, ignored);
    create_folder(path_);
    const OutputFile writability_probe(path_of(0));  // Fails before the slow work starts.
  }

  TuningFolder(const TuningFolder&) = delete;
  TuningFolder& operator=(const TuningFolder&) = delete;

  /// Removes a newly created folder if it is still empty, as it is after a failed tuning. Otherwise
  /// a runtime would load the empty folder without an error.
  ~TuningFolder() {
    if (is_new_) ::rmdir(path_.c_str());
  }

  std::string name_of(int range) const { return fmt::format("{}{:02}.xml", stem_, range); }
  std::string path_of(int range) const { return std::filesystem::path(path_) / name_of(range); }

  /// Writes one file for each range of sizes. Removes any higher-numbered files from an earlier
  /// tuning, because their ranges would overlap the new ones.
  void write(const Tuning& tuning) const {
    std::list<OutputFile> files;
    for (const Tuning::Range& range : tuning.ranges) {
      OutputFile& file = files.emplace_back(path_of(length(files)));
      write_xml(range.candidate.verified.schedule(),
                [&](std::string_view text) { file.write(text); });
      file.close();
    }
    for (OutputFile& file : files) file.commit();

    constexpr int max_ranges = 100;
    for (int range = length(files); range < max_ranges; ++range) {
      std::error_code error;
      if (!std::filesystem::remove(path_of(range), error) && error)
        throw EnvironmentError(fmt::format("cannot remove {}, which an earlier tuning left: {}",
                                           path_of(range), error.message()));
    }
  }

 private:
  std::string path_;
  std::string stem_;
  bool is_new_ = false;
};

/// Returns, for example, "allreduce_ring x4, LL".
std::string describe_method(const CompileRequest& request) {
  const int instances = request.options.instances.value_or(1);
  return fmt::format("{}{}, {}", request.method,
                     instances > 1 ? fmt::format(" x{}", instances) : "",
                     name(request.options.protocol.value_or(Protocol::simple)));
}

std::string describe_tuned_files(const Tuning& tuning, const TuningFolder& folder) {
  const std::size_t width = folder.name_of(0).size();
  std::string text =
      fmt::format("{:<{}}  {:>11}  {:>6}  schedule\n", "file", width, "from", "chunks");
  for (int number = 0; const auto& [first, last, candidate] : tuning.ranges)
    text += fmt::format("{}  {:>11}  {:>6}  {}\n", folder.name_of(number++), format_size(first),
                        candidate.verified.verdict().count_multiple,
                        describe_method(candidate.request));
  const std::optional<std::int64_t> end = tuning.ranges.back().last;
  return text +
         (end ? fmt::format("the last file is for sizes up to {}\n", format_size(*end)) : "");
}

std::string describe_tuned_sizes(const Tuning& tuning) {
  std::string text = fmt::format("{:>8}  {:>4}  {:>9}  {:>13}  {:>7}  {}\n", "size", "file",
                                 "predicted", "algbw", "speedup", "over the library's best");
  for (const Tuning::Row& row : tuning.rows) {
    if (!std::has_single_bit(static_cast<std::uint64_t>(row.bytes)) && &row != &tuning.rows.back())
      continue;
    text += fmt::format("{:>8}    {:02}  {:>9}  {:>13}  ", format_size(row.bytes), row.range,
                        format_time(row.time), format_bandwidth(algbw(row.bytes, row.time)));
    text += row.library ? fmt::format("{:>6.2f}x  {}\n", row.library_time / row.time,
                                      describe_method(*row.library))
                        : fmt::format("{:>7}  none runs on these links\n", "");
  }
  return text;
}

/// Returns instructions for making the target runtime load the folder.
std::string describe_how_to_load(const Tuning& tuning, const TuningFolder& folder, const Goal& goal,
                                 const std::string& path) {
  if (goal.target() == Target::tutti)
    return "load the folder with Communicator::load_folder(\"" + path + "\")";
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

Json to_json(const CompileRequest& request) {
  return {{"method", request.method},
          {"instances", request.options.instances.value_or(1)},
          {"protocol", name(request.options.protocol.value_or(Protocol::simple))}};
}

Json to_json(const Tuning& tuning, const TuningFolder& folder) {
  Json files = Json::array();
  for (const auto& [first, last, candidate] : tuning.ranges) {
    Json file = to_json(candidate.request);
    file["file"] = folder.name_of(length(files));
    file["first_bytes"] = first;
    file["last_bytes"] = last ? Json(*last) : Json();
    file["count_multiple"] = candidate.verified.verdict().count_multiple;
    files.push_back(std::move(file));
  }
  Json rows = Json::array();
  for (const Tuning::Row& row : tuning.rows) {
    Json library = row.library ? to_json(*row.library) : Json();
    if (row.library) library["time_us"] = row.library_time;
    rows.push_back({{"bytes", row.bytes},
                    {"file", folder.name_of(row.range)},
                    {"time_us", row.time},
                    {"algbw", algbw(row.bytes, row.time)},
                    {"library", std::move(library)}});
  }
  return {{"files", std::move(files)}, {"rows", std::move(rows)}};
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
  const TuningFolder folder(path, goal, topology.ranks());

  const Tuning tuning = tune_with_progress(topology, goal);
  folder.write(tuning);
  if (goal.target() != Target::tutti) {
    print_distinct_warnings(tuning);
    print_message(
        "a call whose count is not a multiple of its file's chunks silently falls back to NCCL");
  }
  if (arguments.json)
    print_json(to_json(tuning, folder));
  else
    print_result(describe_tuned_files(tuning, folder) + "\n" + describe_tuned_sizes(tuning));
  print_message(fmt::format("{}: {}, verified, of {} that were tried\n{}", path,
                            pluralize(length(tuning.ranges), "schedule"), tuning.tried,
                            describe_how_to_load(tuning, folder, goal, path)));
  return ExitCode::success;
}

}  // namespace tutti::cli
