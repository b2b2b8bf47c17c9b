// `tutti view`: writes a self-contained HTML page that shows a schedule.
#include <tutti/compiler/schedule/xml.h>
#include <tutti/dsl/support/files.h>
#include <tutti/tools/cli/estimate.h>
#include <tutti/tools/cli/flags.h>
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

/// Serializes `data` for a <script> element. Every '<' is escaped, so that no string from the
/// schedule can close the element or open another.
std::string to_embedded_text(const Json& data) {
  std::string text;
  for (const char character : data.dump(-1, ' ', true, Json::error_handler_t::replace))
    if (character == '<')
      text += R"(\u003c)";
    else
      text += character;
  return text;
}

Verdict write_page(const ViewArguments& arguments) {
  const std::optional<std::int64_t> bytes = size_flag("--bytes", arguments.bytes);
  const CostModel model = parse_cost_model(arguments.model, arguments.target);
  OutputFile file(arguments.page);
  ProgressLine progress("reading " + arguments.file);
  const Schedule schedule = read_xml(arguments.file);
  require_viewable(schedule);
  const Topology topology = parse_topology_flags(arguments.model.topology, schedule.ranks);
  Verdict verdict = verify(schedule, {.target = model.target});

  progress.show("simulating " + arguments.file);
  constexpr std::string_view placeholder = "@data@";
  const std::size_t at = viewer_page.find(placeholder);
  file.write(viewer_page.substr(0, at));
  file.write(to_embedded_text(page_data(schedule, verdict, topology, model, bytes)));
  file.write(viewer_page.substr(at + placeholder.size()));
  file.commit();
  return verdict;
}

}  // namespace

ExitCode view_command(const ViewArguments& arguments) {
  require_output_not_input(arguments.page, {arguments.file, arguments.model.topology.name});
  const Verdict verdict = write_page(arguments);
  print_message(fmt::format(
      "{}: shows {}, {}", arguments.page, arguments.file,
      verdict.ok() ? "verified"
                   : fmt::format("which fails verification: {}", name(verdict.errors[0].kind))));
  return ExitCode::success;
}

}  // namespace tutti::cli
