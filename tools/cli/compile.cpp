#include <tutti/compiler/compile.h>
#include <tutti/compiler/schedule/xml.h>
#include <tutti/dsl/support/files.h>
#include <tutti/dsl/support/text.h>
#include <tutti/programs/registry.h>
#include <tutti/tools/cli/console.h>
#include <tutti/tools/cli/flags.h>
#include <tutti/tools/cli/heap.h>
#include <tutti/tools/cli/loadings.h>
#include <tutti/tools/cli/progress_line.h>
#include <tutti/tools/cli/user_program/user_program.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti::cli {
namespace {

CompileOptions read_options(const CompileArguments& arguments) {
  CompileOptions options{.instances = integer_flag("--instances", arguments.instances),
                         .target = target_flag(arguments.target),
                         .min_bytes = size_flag("--min-bytes", arguments.min_bytes),
                         .max_bytes = size_flag("--max-bytes", arguments.max_bytes)};
  if (arguments.protocol)
    options.protocol =
        static_cast<Protocol>(choose("protocol", protocol_names, *arguments.protocol));
  return options;
}

CompileObserver::Dump dump_into(const Flag& folder) {
  if (!folder) return {};
  create_folder(*folder);
  return [folder = *folder, number = 0](std::string_view pass, const std::string& text) mutable {
    OutputFile file(fmt::format("{}/{:02}-{}.txt", folder, number++, pass));
    file.write(text);
    file.commit();
  };
}

std::string summarize(const VerifiedSchedule& verified) {
  const Schedule& schedule = verified.schedule();
  std::int64_t blocks = 0;
  std::int64_t steps = 0;
  for (const Gpu& gpu : schedule.gpus)
    for (const ThreadBlock& block : gpu.blocks) {
      ++blocks;
      steps += std::ssize(block.steps);
    }
  return fmt::format(
      "{} on {}, {}: {} in {}, verified", to_string(verified.collective(schedule.in_place)),
      counted(schedule.ranks, "rank"), schedule.in_place ? "in place" : "out of place",
      counted(steps, "step"), counted(blocks, "thread block"));
}

/// All that can be refused is refused on construction, before the long work.
class Job {
 public:
  explicit Job(const CompileArguments& arguments)
      : arguments_(arguments),
        topology_(topology_of(arguments.topology)),
        options_(read_options(arguments)) {
    if (arguments.output) file_.emplace(*arguments.output);
  }

  Program record(const ProgramEntry& entry) {
    keep_heap_on_huge_pages();
    const ProgressLine progress("recording " + entry.name);
    Program program = entry.record(topology_, arguments_.settings);
    name_ = entry.name;
    return program;
  }

  void finish(const Program& program) {
    const VerifiedSchedule verified = compile_showing_progress(program);
    print_findings(verified.verdict().warnings);
    write(verified.schedule());
    print_message(fmt::format("{}: {}", arguments_.output.value_or(name_), summarize(verified)));
    print_message(describe_loadings(verified.verdict()));
  }

 private:
  VerifiedSchedule compile_showing_progress(const Program& program) {
    options_.name = program.defaults().name.value_or(name_);
    ProgressLine progress("compiling " + name_);
    const auto show = [&](std::string_view stage) {
      progress.show(fmt::format("compiling {}: {}", name_, stage));
    };
    return compile(program, topology_, options_,
                   {.begin = show, .dump = dump_into(arguments_.dump_folder)});
  }

  void write(const Schedule& schedule) {
    // The line would stand in the way of XML that goes to the terminal too.
    if (!file_) return write_xml(schedule, print_result);
    const ProgressLine progress("writing " + arguments_.output.value_or(""));
    write_xml(schedule, [&file = *file_](std::string_view piece) { file.write(piece); });
    file_->commit();
  }

  const CompileArguments& arguments_;
  Topology topology_;
  CompileOptions options_;
  std::optional<OutputFile> file_;
  std::string name_;
};

}  // namespace

Status compile_command(const CompileArguments& arguments) {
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
