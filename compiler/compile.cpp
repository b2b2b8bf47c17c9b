#include <tutti/compiler/check.h>
#include <tutti/compiler/compile.h>
#include <tutti/compiler/fit.h>
#include <tutti/compiler/passes/allocate_scratch.h>
#include <tutti/compiler/passes/assign_blocks.h>
#include <tutti/compiler/passes/assign_channels.h>
#include <tutti/compiler/passes/emit.h>
#include <tutti/compiler/passes/forward_copies.h>
#include <tutti/compiler/passes/fuse.h>
#include <tutti/compiler/passes/localize_reductions.h>
#include <tutti/compiler/passes/lower.h>
#include <tutti/compiler/passes/order.h>
#include <tutti/compiler/passes/place_dependencies.h>
#include <tutti/compiler/passes/replicate.h>
#include <tutti/compiler/passes/split_counts.h>
#include <tutti/compiler/passes/spread_channels.h>
#include <tutti/compiler/settings.h>
#include <tutti/compiler/verify/proportion.h>

#include <fmt/core.h>

#include <utility>

namespace tutti {
namespace {

/// Tells the observer of each stage.
class Stages {
 public:
  explicit Stages(const CompileObserver& observer) : observer_(observer) {}

  /// `graph` is what the last stage left.
  template <class Graph>
  void begin(std::string_view stage, const Graph& graph) {
    if (observer_.dump) observer_.dump(last_, to_string(graph));
    if (observer_.begin) observer_.begin(stage);
    last_ = stage;
  }

 private:
  const CompileObserver& observer_;
  std::string_view last_ = "record";
};

Schedule run_passes(const ChunkGraph& program, const Settings& settings, const Packing& packing,
                    const CompileObserver& observer) {
  const TargetRules& rules = settings.rules();
  Stages stages(observer);

  stages.begin("replicate", program);
  ChunkGraph chunks = replicate(program, settings.instances);
  stages.begin("forward_copies", chunks);
  forward_copies(chunks);
  stages.begin("split_counts", chunks);
  split_counts(chunks, rules.count);
  stages.begin("localize_reductions", chunks);
  if (!rules.has_fused_steps) localize_reductions(chunks);

  stages.begin("lower", chunks);
  InstructionGraph graph = lower(std::move(chunks));
  stages.begin("assign_channels", graph);
  assign_channels(graph);
  stages.begin("spread_channels", graph);
  spread_channels(graph, rules, packing);
  stages.begin("assign_blocks", graph);
  assign_blocks(graph, packing);
  stages.begin("order", graph);
  order(graph);
  stages.begin("fuse", graph);
  if (rules.has_fused_steps) fuse(graph);
  stages.begin("allocate_scratch", graph);
  allocate_scratch(graph);
  stages.begin("place_dependencies", graph);
  place_dependencies(graph, settings.protocol);

  stages.begin("emit", graph);
  Schedule schedule = emit(graph, rules, settings.protocol);
  schedule.name = settings.name;
  schedule.min_bytes = settings.min_bytes;
  schedule.max_bytes = settings.max_bytes;
  return schedule;
}

[[noreturn]] void blame_compiler(std::vector<Diagnostic> diagnostics) {
  diagnostics.insert(diagnostics.begin(),
                     {.message = "the verifier rejects what the compiler made of a right program",
                      .help = "this is a bug in tutti: please report it, with the program"});
  throw InternalError(std::move(diagnostics));
}

[[noreturn]] void blame_size(std::vector<Diagnostic> diagnostics, const Settings& settings) {
  diagnostics.back().help =
      fmt::format("{}, or --target tutti, which has no such limits",
                  settings.instances > 1
                      ? fmt::format("use fewer --instances than {}", settings.instances)
                      : "use a --topology with fewer ranks, a program with fewer chunks or hints");
  throw ProgramError(std::move(diagnostics));
}

VerifiedSchedule verify_own(Schedule schedule, const Settings& settings) {
  try {
    VerifiedSchedule verified(std::move(schedule), settings.target);
    // Ours must not hang beyond its range of sizes either.
    for (const Finding& warning : verified.verdict().warnings)
      if (warning.kind == FindingKind::deadlock) blame_compiler({warning.diagnostic});
    return verified;
  } catch (const VerificationError& rejection) {
    if (rejection.kind() == FindingKind::target) blame_size(rejection.diagnostics(), settings);
    blame_compiler(rejection.diagnostics());
  }
}

}  // namespace

VerifiedSchedule compile(const Program& program, const Topology& topology,
                         const CompileOptions& options, const CompileObserver& observer) {
  const ChunkGraph& graph = program.graph();
  const Settings settings(options, graph);
  if (observer.begin) observer.begin("check");
  check(graph, topology);
  const Packing packing = fit(settings.rules(), [&](const Packing& trial) {
    return run_passes(graph, settings, trial, {.begin = observer.begin});
  });
  Schedule schedule = run_passes(graph, settings, packing, observer);
  if (observer.begin) observer.begin("verify");
  CollectiveConfig config = graph.collective.config();
  config.chunks *= settings.instances;
  if (const auto excess = find_disproportion(schedule, graph.collective.with_config(config)))
    throw ProgramError(Diagnostic{.place = to_file_location(graph.where),
                                  .message = *excess,
                                  .help = "use fewer, larger chunks"});
  return verify_own(std::move(schedule), settings);
}

}  // namespace tutti
