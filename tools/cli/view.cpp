#include <tutti/compiler/schedule/xml.h>
#include <tutti/dsl/support/files.h>
#include <tutti/tools/cli/flags.h>
#include <tutti/tools/cli/forecast.h>
#include <tutti/tools/cli/progress_line.h>
#include <tutti/tools/cli/viewer/assets.h>
#include <tutti/tools/cli/viewer/page_data.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace tutti::cli {
namespace {

void require_viewable(const Schedule& schedule) {
  constexpr std::int64_t max_steps = 1 << 20;
  std::int64_t steps = 0;
  for (const Gpu& gpu : schedule.gpus)
    for (const ThreadBlock& block : gpu.blocks) steps += std::ssize(block.steps);
  if (steps > max_steps)
    throw UsageError(Diagnostic{
        .place = FileLocation(schedule.file),
        .message =
            fmt::format("it has {} steps, past the limit of {} for a page", steps, max_steps),
        .help = "`tutti simulate --trace` writes a trace of any size"});
}

/// With no '<' in it, no name can end its element or begin another.
std::string to_embedded_text(const Json& data) {
  std::string text;
  for (const char letter : data.dump(-1, ' ', true, Json::error_handler_t::replace))
    if (letter == '<')
      text += R"(\u003c)";
    else
      text += letter;
  return text;
}

Verdict write_page(const ViewArguments& arguments) {
  const std::optional<std::int64_t> bytes = size_flag("--bytes", arguments.bytes);
  const CostModel model = model_of(arguments.model, arguments.target);
  OutputFile file(arguments.page);
  ProgressLine progress("reading " + arguments.file);
  const Schedule schedule = read_xml(arguments.file);
  require_viewable(schedule);
  const Topology topology = topology_of(arguments.model.topology, schedule.ranks);
  Verdict verdict = verify(schedule, {.target = model.target});

  progress.show("simulating " + arguments.file);
  constexpr std::string_view mark = "@data@";
  const std::size_t at = viewer_page.find(mark);
  file.write(viewer_page.substr(0, at));
  file.write(to_embedded_text(page_data(schedule, verdict, topology, model, bytes)));
  file.write(viewer_page.substr(at + mark.size()));
  file.commit();
  return verdict;
}

}  // namespace

Status view_command(const ViewArguments& arguments) {
  require_apart(arguments.page, {arguments.file, arguments.model.topology.name});
  const Verdict verdict = write_page(arguments);
  print_message(fmt::format(
      "{}: shows {}, {}", arguments.page, arguments.file,
      verdict.ok() ? "verified" : fmt::format("and its fault: {}", name(verdict.errors[0].kind))));
  return Status::fine;
}

}  // namespace tutti::cli
