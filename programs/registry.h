// The registry of programs that the `tutti` command finds by name. Each program registers itself
// with TUTTI_PROGRAM during static initialization.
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

/// A registered program: the function that records it for a topology, and its description.
struct ProgramEntry {
  Program (*function)(const Topology&, const Params&);
  std::string name;
  std::string summary;
  std::vector<Parameter> parameters;

  /// Calls the function with `settings` of the form NAME=VALUE, and returns the recorded program.
  Program record(const Topology& topology, const std::vector<std::string>& settings = {}) const {
    return function(topology, Params(parameters, settings));
  }
};

/// Adds a program to the registry. Always returns true, so that it can initialize a static
/// variable.
TUTTI_API bool register_program(ProgramEntry entry);

/// Returns all registered programs, sorted by name.
TUTTI_API const std::vector<ProgramEntry>& all_programs();

/// Returns the program called `name`, ignoring case. Throws a UsageError that suggests the closest
/// name if there is none.
TUTTI_API const ProgramEntry& find_program(std::string_view name);

/// Internal. Returns the programs that register while `load` runs, such as those of a plug-in. They
/// are not added to the registry, so they may reuse the names of built-in programs. `load` must not
/// throw.
TUTTI_PRIVATE_API std::vector<ProgramEntry> programs_registered_by(
    const std::function<void()>& load);

}  // namespace tutti

/// Registers `function` under its own name. Any arguments after `summary` declare Parameters.
#define TUTTI_PROGRAM(function, summary, ...)                \
  [[maybe_unused]] static const bool function##_registered = \
      ::tutti::register_program({function, #function, summary, {__VA_ARGS__}})
