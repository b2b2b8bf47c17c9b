// `tutti compile`: compiles a built-in program or a user's C++ file to a verified schedule.
#include <tutti/compiler/compile.h>
#include <tutti/compiler/schedule/xml.h>
#include <tutti/dsl/support/files.h>
#include <tutti/dsl/support/text.h>
#include <tutti/programs/registry.h>
#include <tutti/tools/cli/console.h>
#include <tutti/tools/cli/flags.h>
#include <tutti/tools/cli/heap.h>
#include <tutti/tools/cli/progress_line.h>
#include <tutti/tools/cli/schedule_output.h>
#include <tutti/tools/cli/target_support.h>
#include <tutti/tools/cli/user_program/user_program.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti::cli {
namespace {

/// Returns a callback that writes each pass's dump to a numbered file in `folder`, if one is given.
CompileObserver::Dump make_dump_writer(const Flag& folder) {
  if (!folder) return {};
  create_folder(*folder);
  return [folder = *folder, number = 0](std::string_view pass, const std::string& text) mutable {
    OutputFile file(fmt::format("{}/{:02}-{}.txt", folder, number++, pass));
    file.write(text);
    file.commit();
  };
}

/// One compilation. The constructor validates the topology and the output flags, so that usage
/// errors are reported before the slow work starts.
class CompileJob {
 public:
  explicit CompileJob(const CompileArguments& arguments)
      : arguments_(arguments),
        topology_(parse_topology_flags(arguments.topology)),
        output_(arguments.output) {}

  Program record(const ProgramEntry& entry) {
    keep_heap_on_huge_pages();
    const ProgressLine progress("recording " + entry.name);
    Program program = entry.record(topology_, arguments_.settings);
    name_ = entry.name;
    return program;
  }

  void compile_and_write(const Program& program) {
    const VerifiedSchedule verified =
        output_.compile(program, topology_, name_, make_dump_writer(arguments_.dump_folder));
    if (!output_.write(verified.schedule())) write_xml(verified.schedule(), print_result);
    print_message(
        fmt::format("{}: {}", arguments_.output.file.value_or(name_), summarize(verified)));
    print_message(describe_target_support(verified.verdict()));
  }

 private:
  const CompileArguments& arguments_;
  Topology topology_;
  ScheduleOutput output_;
  std::string name_;
};

}  // namespace

ExitCode compile_command(const CompileArguments& arguments) {
  require_output_not_input(arguments.output.file, {arguments.program, arguments.topology.name});
  if (is_source_path(arguments.program)) {
    CompileJob job(arguments);
    return with_user_program(
        arguments.program, arguments.entry,
        [&](const ProgramEntry& entry) { return job.record(entry); },
        [&](const Program& program) { job.compile_and_write(program); });
  }
  if (arguments.entry)
    throw UsageError("--entry applies only to a C++ file, where it chooses one of the programs");
  const ProgramEntry& entry = find_program(arguments.program);
  CompileJob job(arguments);
  job.compile_and_write(job.record(entry));
  return ExitCode::success;
}

}  // namespace tutti::cli
