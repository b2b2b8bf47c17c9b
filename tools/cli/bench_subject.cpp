#include <tutti/compiler/compile.h>
#include <tutti/compiler/schedule/schedule.h>
#include <tutti/programs/registry.h>
#include <tutti/tools/cli/bench_subject.h>
#include <tutti/tools/cli/flags.h>

#include <fmt/core.h>

#include <filesystem>

namespace tutti::cli {
namespace {

/// Returns a built-in program for `kind`. The benchmark runs it unless the topology is one fully
/// connected node, which is the only topology that the communicator's own choice is made for.
const ProgramEntry& default_program(CollectiveKind kind) {
  // Indexed by CollectiveKind.
  constexpr std::array<std::string_view, collective_kind_names.size() - 1> programs{
      "allreduce_ring",     "broadcast_tree",  "reduce_tree",   "allgather_ring",
      "reducescatter_ring", "alltoall_direct", "gather_direct", "scatter_direct"};
  if (kind == CollectiveKind::custom)
    throw UsageError("there is no built-in program for a custom collective",
                     "pass a schedule file");
  return find_program(programs[static_cast<int>(kind)]);
}

}  // namespace

BenchSubject find_subject(const BenchArguments& arguments, std::optional<bool> in_place,
                          const Launcher& launcher) {
  const std::optional<CollectiveKind> kind = parse_collective_kind(arguments.subject);
  if (!kind) {
    if (arguments.subject.find_first_of("./") == std::string::npos &&
        !std::filesystem::exists(arguments.subject))
      require_collective_kind(arguments.subject);  // Throws, and suggests the closest name.
    if (arguments.topology != TopologyArguments{.name = ""})
      throw UsageError("a schedule file fixes its own ranks, so it takes no topology",
                       "`tutti simulate` predicts its time on a topology");
    const VerifiedSchedule schedule = VerifiedSchedule::load(arguments.subject);
    return {schedule.collective(in_place.value_or(schedule.schedule().in_place)), schedule};
  }
  TopologyArguments topology_arguments = arguments.topology;
  if (topology_arguments.name.empty())
    topology_arguments.name =
        fmt::format("full:{}", launcher.world() == nullptr ? 8 : launcher.world()->ranks());
  const Topology topology = parse_topology_flags(topology_arguments);
  std::vector<std::string> settings;
  if (in_place) settings.push_back(fmt::format("in_place={}", *in_place));
  const Program program = default_program(*kind).record(topology, settings);
  if (!topology.desc().all_pairs || topology.nodes().size() > 1)
    return {program.collective(), compile(program, topology)};
  CollectiveConfig config = program.collective().config();
  config.chunks = 1;
  return {program.collective().with_config(config)};
}

}  // namespace tutti::cli
