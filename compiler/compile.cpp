#include <tutti/compiler/check.h>
#include <tutti/compiler/compile.h>
#include <tutti/compiler/passes/allocate_scratch.h>
#include <tutti/compiler/passes/assign_blocks.h>
#include <tutti/compiler/passes/assign_channels.h>
#include <tutti/compiler/passes/emit.h>
#include <tutti/compiler/passes/forward_copies.h>
#include <tutti/compiler/passes/fuse.h>
#include <tutti/compiler/passes/lower.h>
#include <tutti/compiler/passes/order.h>
#include <tutti/compiler/passes/place_dependencies.h>
#include <tutti/compiler/passes/replicate.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <utility>

namespace tutti {
namespace {

/// CompileOptions, with nothing left unset.
struct Settings {
  std::string name;
  int instances;
  Protocol protocol;
  std::int64_t min_bytes;
  std::int64_t max_bytes;
};

Settings settle(const CompileOptions& options, const ChunkGraph& program) {
  const auto pick = [&](auto option, auto fallback) {
    return (options.*option).value_or((program.defaults.*option).value_or(fallback));
  };
  Settings settings{.name = pick(&CompileOptions::name, program.collective.name()),
                    .instances = pick(&CompileOptions::instances, 1),
                    .protocol = pick(&CompileOptions::protocol, Protocol::simple),
                    .min_bytes = pick(&CompileOptions::min_bytes, 0),
                    .max_bytes = pick(&CompileOptions::max_bytes, 1 << 30)};
  if (settings.instances < 1 || settings.instances > limits::instances)
    throw UsageError(fmt::format("there can be 1 to {} instances, not {}", limits::instances,
                                 settings.instances));
  if (settings.min_bytes < 0 || settings.max_bytes < 0)
    throw UsageError("a size cannot be negative");
  if (settings.max_bytes != 0 && settings.min_bytes > settings.max_bytes)
    throw UsageError(fmt::format("the smallest size, {}, is above the largest, {}",
                                 format_size(settings.min_bytes), format_size(settings.max_bytes)),
                     "raise --max-bytes");
  return settings;
}

Schedule run_passes(const ChunkGraph& program, const Settings& settings,
                    const PassObserver& observer) {
  const auto show = [&](std::string_view pass, const auto& graph) {
    if (observer) observer(pass, to_string(graph));
  };
  show("record", program);

  ChunkGraph chunks = replicate(program, settings.instances);
  show("replicate", chunks);
  forward_copies(chunks);
  show("forward_copies", chunks);

  InstructionGraph graph = lower(std::move(chunks));
  show("lower", graph);
  assign_channels(graph);
  show("assign_channels", graph);
  assign_blocks(graph);
  show("assign_blocks", graph);
  order(graph);
  show("order", graph);
  fuse(graph);
  show("fuse", graph);
  allocate_scratch(graph);
  show("allocate_scratch", graph);
  place_dependencies(graph, settings.protocol);
  show("place_dependencies", graph);
  return emit(graph);
}

[[noreturn]] void blame_compiler(std::vector<Diagnostic> diagnostics) {
  diagnostics.insert(diagnostics.begin(),
                     {.message = "the verifier rejects what the compiler made of a right program",
                      .help = "this is a bug in tutti: please report it, with the program"});
  throw InternalError(std::move(diagnostics));
}

VerifiedSchedule verify_own(Schedule schedule) {
  try {
    VerifiedSchedule verified(std::move(schedule));
    // Ours must not hang beyond its range of sizes either.
    for (const Finding& warning : verified.warnings())
      if (warning.kind == Kind::deadlock) blame_compiler({warning.diagnostic});
    return verified;
  } catch (const ProgramError& error) {
    blame_compiler(error.diagnostics());
  }
}

}  // namespace

VerifiedSchedule compile(const Program& program, const Topology& topology,
                         const CompileOptions& options, const PassObserver& observer) {
  const Settings settings = settle(options, program.graph());
  check(program.graph(), topology);

  Schedule schedule = run_passes(program.graph(), settings, observer);
  schedule.name = settings.name;
  schedule.protocol = settings.protocol;
  schedule.min_bytes = settings.min_bytes;
  schedule.max_bytes = settings.max_bytes;
  return verify_own(std::move(schedule));
}

}  // namespace tutti
