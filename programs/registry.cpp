#include <tutti/dsl/support/text.h>
#include <tutti/programs/registry.h>

#include <algorithm>
#include <utility>

namespace tutti {
namespace {

std::vector<ProgramEntry>& registry() {
  static std::vector<ProgramEntry> entries;
  return entries;
}

}  // namespace

bool register_program(ProgramEntry entry) {
  const auto place = std::ranges::lower_bound(registry(), entry.name, {}, &ProgramEntry::name);
  registry().insert(place, std::move(entry));
  return true;
}

const std::vector<ProgramEntry>& all_programs() { return registry(); }

const ProgramEntry& find_program(std::string_view name) {
  std::vector<std::string_view> names;
  for (const ProgramEntry& entry : registry()) names.emplace_back(entry.name);
  return registry()[choose("program", names, name)];
}

std::vector<ProgramEntry> programs_registered_by(const std::function<void()>& load) {
  std::vector<ProgramEntry> others = std::exchange(registry(), {});
  load();
  return std::exchange(registry(), std::move(others));
}

}  // namespace tutti
