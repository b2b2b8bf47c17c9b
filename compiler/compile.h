#pragma once

#include <tutti/compiler/verify/verified_schedule.h>
#include <tutti/dsl/api.h>
#include <tutti/dsl/options.h>
#include <tutti/dsl/program.h>
#include <tutti/topologies/topology.h>

#include <functional>
#include <string>
#include <string_view>

namespace tutti {

/// Either may be left unset.
struct CompileObserver {
  using Dump = std::function<void(std::string_view pass, const std::string& text)>;

  /// Is told of each stage as it begins: "check", each pass, and "verify".
  std::function<void(std::string_view stage)> begin{};
  /// Is shown the program as text, as it was recorded and after each pass.
  Dump dump{};
};

/// A schedule that computes the program's collective, has no race and cannot hang at any size.
/// Throws a ProgramError where the program is wrong. The same arguments give the same schedule.
TUTTI_API VerifiedSchedule compile(const Program& program, const Topology& topology,
                                   const CompileOptions& options = {},
                                   const CompileObserver& observer = {});

}  // namespace tutti
