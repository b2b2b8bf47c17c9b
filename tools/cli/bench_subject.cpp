#include <tutti/compiler/compile.h>
#include <tutti/compiler/schedule/schedule.h>
#include <tutti/dsl/support/text.h>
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

Topology bench_topology(TopologyArguments arguments, const Launcher& launcher) {
  if (arguments.name.empty())
    arguments.name =
        fmt::format("full:{}", launcher.world() == nullptr ? 8 : launcher.world()->ranks());
  return parse_topology_flags(arguments);
}

bool is_one_full_node(const Topology& topology) {
  return topology.desc().all_pairs && topology.nodes().size() <= 1;
}

BenchSubject p2p_subject(P2pKind kind, const BenchArguments& arguments, bool in_place,
                         const Launcher& launcher) {
  if (in_place) throw UsageError(fmt::format("{} cannot run in place", name(kind)));
  if (arguments.runtime.op || arguments.runtime.accumulate_in_f32)
    throw UsageError(fmt::format("{} reduces nothing, so it takes no {}", name(kind),
                                 arguments.runtime.op ? "--op" : "--accumulate-in-f32"));
  const Topology topology = bench_topology(arguments.topology, launcher);
  if (!is_one_full_node(topology))
    throw UsageError(
        fmt::format(
            "{} sends directly between ranks, so its topology must be one fully connected node",
            name(kind)),
        "set the number of ranks with --topology full:N");
  return {.collective = p2p_collective(kind, topology.ranks()), .p2p = kind};
}

[[noreturn]] void reject_unknown_subject(std::string_view text) {
  std::vector names(collective_kind_names.begin(), collective_kind_names.end());
  names.insert(names.end(), p2p_kind_names.begin(), p2p_kind_names.end());
  throw UsageError(fmt::format("unknown collective '{}'", text), suggest(names, text));
}

}  // namespace

BenchSubject find_subject(const BenchArguments& arguments, std::optional<bool> in_place,
                          const Launcher& launcher) {
  if (const std::optional<int> p2p = find_name(p2p_kind_names, arguments.subject))
    return p2p_subject(static_cast<P2pKind>(*p2p), arguments, in_place.value_or(false), launcher);
  const std::optional<CollectiveKind> kind = parse_collective_kind(arguments.subject);
  if (!kind) {
    if (arguments.subject.find_first_of("./") == std::string::npos &&
        !std::filesystem::exists(arguments.subject))
      reject_unknown_subject(arguments.subject);
    if (arguments.topology != TopologyArguments{.name = ""})
      throw UsageError("a schedule file fixes its own ranks, so it takes no topology",
                       "`tutti simulate` predicts its time on a topology");
    const VerifiedSchedule schedule = VerifiedSchedule::load(arguments.subject);
    return {schedule.collective(in_place.value_or(schedule.schedule().in_place)), schedule};
  }
  const Topology topology = bench_topology(arguments.topology, launcher);
  std::vector<std::string> settings;
  if (in_place) settings.push_back(fmt::format("in_place={}", *in_place));
  const Program program = default_program(*kind).record(topology, settings);
  if (!is_one_full_node(topology)) return {program.collective(), compile(program, topology)};
  CollectiveConfig config = program.collective().config();
  config.chunks = 1;
  return {program.collective().with_config(config)};
}

}  // namespace tutti::cli
