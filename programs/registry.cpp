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

const ProgramEntry& default_program(Pattern pattern) {
  if (pattern == Pattern::allreduce) return find_program("allreduce_ring");
  if (pattern == Pattern::broadcast) return find_program("broadcast_tree");
  throw UsageError("there is no built-in program for " + std::string(name(pattern)),
                   "name a schedule's file");
}

}  // namespace tutti
