// `tutti topology`: prints a topology's links, and its cut bounds for three collectives.
#include <tutti/tools/cli/flags.h>
#include <tutti/tools/cli/progress_line.h>
#include <tutti/tools/cli/reports/topology_report.h>

#include <nlohmann/json.hpp>

namespace tutti::cli {

ExitCode topology_command(const TopologyCommandArguments& arguments) {
  const TopologyReport report = [&] {
    const ProgressLine progress("finding the bounds");
    return TopologyReport{parse_topology_flags(arguments.topology),
                          integer_flag("--root", arguments.root).value_or(0)};
  }();
  if (arguments.json)
    print_json(to_json(report));
  else
    print_result(to_text(report));
  return ExitCode::success;
}

}  // namespace tutti::cli
