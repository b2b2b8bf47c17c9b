#include <tutti/compiler/compile.h>
#include <tutti/compiler/schedule/xml.h>
#include <tutti/dsl/support/files.h>
#include <tutti/dsl/support/text.h>
#include <tutti/programs/registry.h>
#include <tutti/tools/cli/console.h>
#include <tutti/tools/cli/flags.h>
#include <tutti/tools/cli/heap.h>
#include <tutti/tools/cli/loadings.h>
#include <tutti/tools/cli/output.h>
#include <tutti/tools/cli/progress_line.h>
#include <tutti/tools/cli/user_program/user_program.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti::cli {
namespace {

CompileObserver::Dump dump_into(const Flag& folder) {
  if (!folder) return {};
  create_folder(*folder);
  return [folder = *folder, number = 0](std::string_view pass, const std::string& text) mutable {
    OutputFile file(fmt::format("{}/{:02}-{}.txt", folder, number++, pass));
    file.write(text);
    file.commit();
  };
}

/// All that can be refused is refused on construction, before the long work.
class Job {
 public:
  explicit Job(const CompileArguments& arguments)
      : arguments_(arguments),
        topology_(topology_of(arguments.topology)),
        output_(arguments.output) {}

  Program record(const ProgramEntry& entry) {
    keep_heap_on_huge_pages();
    const ProgressLine progress("recording " + entry.name);
    Program program = entry.record(topology_, arguments_.settings);
    name_ = entry.name;
    return program;
  }

  void finish(const Program& program) {
    const VerifiedSchedule verified =
        output_.compile(program, topology_, name_, dump_into(arguments_.dump_folder));
    if (!output_.write(verified.schedule())) write_xml(verified.schedule(), print_result);
    print_message(
        fmt::format("{}: {}", arguments_.output.file.value_or(name_), summarize(verified)));
    print_message(describe_loadings(verified.verdict()));
  }

 private:
  const CompileArguments& arguments_;
  Topology topology_;
  ScheduleOutput output_;
  std::string name_;
};

}  // namespace

Status compile_command(const CompileArguments& arguments) {
  require_apart(arguments.output.file, {arguments.program, arguments.topology.name});
  if (names_file(arguments.program)) {
    Job job(arguments);
    return with_user_program(
        arguments.program, arguments.entry,
        [&](const ProgramEntry& entry) { return job.record(entry); },
        [&](const Program& program) { job.finish(program); });
  }
  if (arguments.entry) throw UsageError("--entry chooses among the programs of a C++ file");
  const ProgramEntry& entry = find_program(arguments.program);
  Job job(arguments);
  job.finish(job.record(entry));
  return Status::fine;
}

}  // namespace tutti::cli
