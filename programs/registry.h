// The programs that the command knows by name. Each registers itself, with TUTTI_PROGRAM.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/program.h>
#include <tutti/programs/params.h>
#include <tutti/topologies/topology.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace tutti {

struct ProgramEntry {
  Program (*function)(const Topology&, const Params&);
  std::string name;
  std::string summary;
  std::vector<Parameter> parameters;

  /// Runs the function, with settings of the form NAME=VALUE.
  Program record(const Topology& topology, const std::vector<std::string>& settings = {}) const {
    return function(topology, Params(parameters, settings));
  }
};

TUTTI_API bool register_program(ProgramEntry entry);

/// By name.
TUTTI_API const std::vector<ProgramEntry>& all_programs();

/// Throws a UsageError that suggests the nearest name.
TUTTI_API const ProgramEntry& find_program(std::string_view name);

/// Internal. The programs that register while `load` runs, such as a plug-in's. They stay out of
/// the registry, so they may have the names of built-in ones. `load` must not throw.
TUTTI_PRIVATE_API std::vector<ProgramEntry> programs_registered_by(
    const std::function<void()>& load);

}  // namespace tutti

/// Registers `function` under its own name. After the summary come its Parameters, if it has any.
#define TUTTI_PROGRAM(function, summary, ...)                \
  [[maybe_unused]] static const bool function##_registered = \
      ::tutti::register_program({function, #function, summary, {__VA_ARGS__}})
