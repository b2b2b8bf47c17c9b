#include <tutti/dsl/support/text.h>
#include <tutti/programs/registry.h>

#include <algorithm>
#include <utility>

namespace tutti {
namespace {

std::vector<ProgramEntry>& program_registry() {
  static std::vector<ProgramEntry> entries;
  return entries;
}

}  // namespace

bool register_program(ProgramEntry entry) {
  const auto position =
      std::ranges::lower_bound(program_registry(), entry.name, {}, &ProgramEntry::name);
  program_registry().insert(position, std::move(entry));
  return true;
}

const std::vector<ProgramEntry>& all_programs() { return program_registry(); }

const ProgramEntry& find_program(std::string_view name) {
  std::vector<std::string_view> names;
  for (const ProgramEntry& entry : program_registry()) names.emplace_back(entry.name);
  return program_registry()[parse_choice("program", names, name)];
}

std::vector<ProgramEntry> programs_registered_by(const std::function<void()>& load) {
  std::vector<ProgramEntry> saved = std::exchange(program_registry(), {});
  load();
  return std::exchange(program_registry(), std::move(saved));
}

}  // namespace tutti
