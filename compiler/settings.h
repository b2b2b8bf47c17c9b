#pragma once

#include <tutti/compiler/schedule/targets.h>
#include <tutti/dsl/chunk_graph.h>

#include <cstdint>
#include <string>

namespace tutti {

/// CompileOptions, with nothing left unset.
struct Settings {
  /// Throws a UsageError for a value that cannot be, and a ProgramError for a collective that the
  /// target does not have.
  Settings(const CompileOptions& options, const ChunkGraph& program);

  std::string name;
  int instances;
  Protocol protocol;
  Target target;
  std::int64_t min_bytes;  ///< As the target counts them.
  std::int64_t max_bytes;

  const TargetRules& rules() const { return rules_of(target); }
};

}  // namespace tutti
