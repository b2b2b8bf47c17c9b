#include <tutti/compiler/compile.h>
#include <tutti/compiler/schedule/xml.h>
#include <tutti/dsl/support/files.h>
#include <tutti/dsl/support/text.h>
#include <tutti/programs/registry.h>
#include <tutti/tools/cli/console.h>
#include <tutti/tools/cli/flags.h>
#include <tutti/tools/cli/loadings.h>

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

PassObserver dump_into(const Flag& folder) {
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

}  // namespace

Status compile_command(const CompileArguments& arguments) {
  const ProgramEntry& entry = find_program(arguments.program);
  const Topology topology = find_topology(arguments.topology);
  CompileOptions options = read_options(arguments);
  // Opened first, so that a bad path fails before the long work.
  std::optional<OutputFile> file;
  if (arguments.output) file.emplace(*arguments.output);

  const Program program = entry.record(topology, arguments.settings);
  options.name = program.defaults().name.value_or(entry.name);
  const VerifiedSchedule verified =
      compile(program, topology, options, dump_into(arguments.dump_folder));
  print_findings(verified.verdict().warnings);

  if (file) {
    write_xml(verified.schedule(), [&](std::string_view piece) { file->write(piece); });
    file->commit();
  } else {
    write_xml(verified.schedule(), print_result);
  }
  print_message(fmt::format("{}: {}", arguments.output.value_or(entry.name), summarize(verified)));
  print_message(describe_loadings(verified.verdict()));
  return Status::fine;
}

}  // namespace tutti::cli
