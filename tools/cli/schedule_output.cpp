#include <tutti/compiler/schedule/xml.h>
#include <tutti/dsl/support/text.h>
#include <tutti/tools/cli/console.h>
#include <tutti/tools/cli/flags.h>
#include <tutti/tools/cli/progress_line.h>
#include <tutti/tools/cli/schedule_output.h>

#include <fmt/core.h>

namespace tutti::cli {

CompileOptions parse_compile_options(const OutputArguments& arguments) {
  CompileOptions options{.instances = integer_flag("--instances", arguments.instances),
                         .target = target_flag(arguments.target),
                         .min_bytes = size_flag("--min-bytes", arguments.min_bytes),
                         .max_bytes = size_flag("--max-bytes", arguments.max_bytes)};
  if (arguments.protocol)
    options.protocol =
        static_cast<Protocol>(parse_choice("protocol", protocol_names, *arguments.protocol));
  return options;
}

ScheduleOutput::ScheduleOutput(const OutputArguments& arguments)
    : options_(parse_compile_options(arguments)), path_(arguments.file) {
  if (path_) file_.emplace(*path_);
}

VerifiedSchedule ScheduleOutput::compile(const Program& program, const Topology& topology,
                                         const std::string& name,
                                         const CompileObserver::Dump& dump) const {
  CompileOptions options = options_;
  options.name = program.defaults().name.value_or(name);
  std::optional<ProgressLine> progress(std::in_place, "compiling " + name);
  const auto show = [&, &line = *progress](std::string_view stage) {
    line.show(fmt::format("compiling {}: {}", name, stage));
  };
  VerifiedSchedule verified = tutti::compile(program, topology, options, {show, dump});
  progress.reset();
  print_findings(verified.verdict().warnings);
  return verified;
}

bool ScheduleOutput::write(const Schedule& schedule) {
  if (!file_) return false;
  const ProgressLine progress("writing " + path_.value_or(""));
  write_xml(schedule, [&file = *file_](std::string_view piece) { file.write(piece); });
  file_->commit();
  return true;
}

std::string summarize(const VerifiedSchedule& verified) {
  const Schedule& schedule = verified.schedule();
  return fmt::format("{} on {}, {}: {}", to_string(verified.collective(schedule.in_place)),
                     pluralize(schedule.ranks, "rank"),
                     schedule.in_place ? "in place" : "out of place", describe_size(verified));
}

std::string describe_size(const VerifiedSchedule& verified) {
  std::int64_t blocks = 0;
  std::int64_t steps = 0;
  for (const Gpu& gpu : verified.schedule().gpus)
    for (const ThreadBlock& block : gpu.blocks) {
      ++blocks;
      steps += std::ssize(block.steps);
    }
  return fmt::format("{} in {}, verified", pluralize(steps, "step"),
                     pluralize(blocks, "thread block"));
}

}  // namespace tutti::cli
