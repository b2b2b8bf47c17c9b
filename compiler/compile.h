// The compiler's entry point, which turns a program into a verified MSCCL schedule.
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

/// Callbacks that follow a compilation. Either may be left unset.
struct CompileObserver {
  using Dump = std::function<void(std::string_view pass, const std::string& text)>;

  /// Called as each stage begins, with "check", the name of a pass, "verify" or "to_mscclpp". The
  /// passes may run several times when the schedule must fit a target's limits.
  std::function<void(std::string_view stage)> begin{};
  /// Called with the program as text: once as recorded (`pass` is "record"), and then after each
  /// pass except `emit`, whose result is the schedule. If the passes run several times, only the
  /// last run is dumped.
  Dump dump{};
};

/// Returns a schedule that computes the program's collective, has no data race, and cannot deadlock
/// at any size. Equal arguments give equal schedules. Throws a ProgramError if the program is
/// wrong, is too large to verify or does not fit the target, and a UsageError for an invalid
/// option. An InternalError means that the compiler's own output failed verification. For
/// `Target::mscclpp`, the result also has a verified MSCCL++ plan, which its `save` writes.
TUTTI_API VerifiedSchedule compile(const Program& program, const Topology& topology,
                                   const CompileOptions& options = {},
                                   const CompileObserver& observer = {});

}  // namespace tutti
