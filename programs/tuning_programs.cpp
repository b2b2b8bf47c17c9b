#include <tutti/programs/registry.h>
#include <tutti/programs/tuning_programs.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti {

std::vector<TuningProgram> built_in_tuning_programs(const Goal& goal) {
  std::vector<TuningProgram> programs;
  for (const ProgramEntry& entry : all_programs()) {
    if (!entry.name.starts_with(fmt::format("{}_", name(goal.kind)))) continue;
    std::vector<std::string> settings;
    if (std::ranges::count(entry.parameters, "in_place", &Parameter::name) > 0)
      settings.push_back(fmt::format("in_place={}", goal.in_place));
    if (has_root(goal.kind)) settings.push_back(fmt::format("root={}", goal.root));
    programs.push_back({entry.name, [entry, settings](const Topology& topology) {
                          return entry.record(topology, settings);
                        }});
  }
  return programs;
}

}  // namespace tutti
