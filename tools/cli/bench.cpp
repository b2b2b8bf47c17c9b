#include <tutti/compiler/compile.h>
#include <tutti/compiler/schedule/schedule.h>
#include <tutti/dsl/support/text.h>
#include <tutti/dsl/tensor/box_table.h>
#include <tutti/programs/registry.h>
#include <tutti/runtime/comm/backends.h>
#include <tutti/tools/cli/console.h>
#include <tutti/tools/cli/flags.h>
#include <tutti/tools/cli/launch.h>
#include <tutti/tools/cli/peer.h>
#include <tutti/tools/cli/stopwatch.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <filesystem>

namespace tutti::cli {
namespace {

struct Row {
  Workload workload;
  std::int64_t bytes = 0;  ///< Of the larger buffer.
  std::string schedule{};
  Timing own{};
  std::optional<Timing> peer{};

  double algbw() const { return static_cast<double>(bytes) / own.microseconds / 1e3; }
};

/// With no schedule, the communicator chooses one for each size.
struct Subject {
  Collective collective;
  std::optional<VerifiedSchedule> schedule{};
};

/// Where not all ranks are linked, and so the communicator's own choice would not run.
const ProgramEntry& default_program(CollectiveKind kind) {
  // By Pattern.
  constexpr std::array<std::string_view, collective_kind_names.size() - 1> programs{
      "allreduce_ring",     "broadcast_tree",  "reduce_tree",   "allgather_ring",
      "reducescatter_ring", "alltoall_direct", "gather_direct", "scatter_direct"};
  if (kind == CollectiveKind::custom)
    throw UsageError("there is no built-in program for a custom collective",
                     "name a schedule's file");
  return find_program(programs[static_cast<int>(kind)]);
}

/// Anything but a collective's name is a file.
Subject find_subject(const BenchArguments& arguments, std::optional<bool> in_place,
                     const Launch& launch) {
  const std::optional<CollectiveKind> kind = parse_collective_kind(arguments.subject);
  if (!kind) {
    if (arguments.subject.find_first_of("./") == std::string::npos &&
        !std::filesystem::exists(arguments.subject))
      pattern_named(arguments.subject);
    if (arguments.topology != TopologyArguments{.name = ""})
      throw UsageError("a schedule's file has its own ranks, so it takes no topology",
                       "`tutti simulate` predicts its time on one");
    const VerifiedSchedule schedule = VerifiedSchedule::load(arguments.subject);
    return {schedule.collective(in_place.value_or(schedule.schedule().in_place)), schedule};
  }
  TopologyArguments machine = arguments.topology;
  if (machine.name.empty())
    machine.name = fmt::format("full:{}", launch.world() == nullptr ? 8 : launch.world()->ranks());
  const Topology topology = topology_of(machine);
  std::vector<std::string> settings;
  if (in_place) settings.push_back(fmt::format("in_place={}", *in_place));
  const Program program = default_program(*kind).record(topology, settings);
  if (!topology.desc().all_pairs || topology.nodes().size() > 1)
    return {program.collective(), compile(program, topology)};
  CollectiveConfig config = program.collective().config();
  config.chunks = 1;
  return {program.collective().with_config(config)};
}

/// The rows' sizes, in whole elements a part, with none twice.
std::vector<Row> plan_rows(const BenchArguments& arguments, const Collective& collective,
                           Workload workload) {
  const std::int64_t least = parse_size("-b", arguments.min_bytes);
  const std::int64_t most = parse_size("-e", arguments.max_bytes);
  const double factor = positive_flag("-f", arguments.factor);
  if (least > most)
    throw UsageError(
        fmt::format("-b is {}, which is above -e, {}", format_size(least), format_size(most)));
  if (factor < 1.01) throw UsageError(fmt::format("-f must be at least 1.01, not {}", factor));

  if (const BoxTable* table = collective.boxes()) {  // it has one size
    workload.part_count = std::max(table->reshard.from().max_local_elements(),
                                   table->reshard.to().max_local_elements());
    return {{.workload = workload, .bytes = workload.part_bytes()}};
  }

  const std::int64_t parts = std::max(collective.max_parts().input, collective.max_parts().output);
  std::vector<Row> rows;
  for (auto size = static_cast<double>(least); size <= static_cast<double>(most);) {
    workload.part_count = static_cast<std::int64_t>(size) / parts / size_of(workload.type);
    if (size > 0) workload.part_count = std::max<std::int64_t>(workload.part_count, 1);
    if (rows.empty() || rows.back().workload.part_count != workload.part_count)
      rows.push_back({.workload = workload, .bytes = parts * workload.part_bytes()});
    size = std::max(std::floor(size * factor), size + 1);
  }
  return rows;
}

/// As nccl-tests has it: the share of the buffer that crosses each rank's links.
double bus_factor(const Collective& collective) {
  const CollectiveKind kind = collective.kind();
  const double others = 1 - 1.0 / collective.ranks();
  if (kind == CollectiveKind::allreduce) return 2 * others;
  return kind == CollectiveKind::broadcast || kind == CollectiveKind::reduce ||
                 kind == CollectiveKind::custom
             ? 1
             : others;
}

void measure(Communicator& communicator, const Collective& collective,
             const std::optional<Plan>& plan, const Baseline& baseline, bool is_ordinary,
             Row& row) {
  const RankBuffers buffers(communicator, collective, row.workload, is_ordinary);
  const Input input = buffers.input_elements();
  const Output output = buffers.output_elements();
  const CollectiveKind kind = collective.kind();
  const CallOptions options = buffers.call_options(collective);
  std::vector<std::function<void()>> contenders;
  if (plan)
    contenders.emplace_back([&, &loaded = *plan] { buffers.run(loaded); });
  else
    contenders.emplace_back([&] { communicator.call(kind, input, output, options); });
  if (baseline) contenders.emplace_back([&] { baseline(kind, input, output, options); });

  const SeededData data(collective, communicator.rank(), row.workload);
  const std::vector<Timing> timings = time_turns(communicator, buffers, data, contenders);
  if (communicator.rank() != 0) return;
  if (!plan) row.schedule = communicator.choice(kind, input, output, options).schedule;
  row.own = timings[0];
  if (baseline) row.peer = timings[1];
}

void print_header(const Collective& collective, Backend backend, std::optional<Peer> peer) {
  print_result(fmt::format(
      "# {} on {} ({}), {}\n"
      "#       size         count    type   redop    root        time    algbw    busbw  #wrong{}\n"
      "#        (B)    (elements)                                (us)   (GB/s)   (GB/s){}\n",
      to_string(collective), pluralize(collective.ranks(), "rank"), name(backend),
      collective.in_place() ? "in place" : "out of place",
      peer ? fmt::format("{:>7} time   times", name(*peer)) : "",
      peer ? "                (us) as fast" : ""));
}

void print_row(const Row& row, const Collective& collective) {
  print_result(
      fmt::format("{:>12}{:>14}{:>8}{:>8}{:>8}{:>12.2f}{:>9.2f}{:>9.2f}{:>8}{}\n", row.bytes,
                  row.workload.part_count, name(row.workload.type), name(row.workload.op),
                  has_root(collective.kind()) ? collective.config().root : -1, row.own.microseconds,
                  row.algbw(), row.algbw() * bus_factor(collective), row.own.wrong.count,
                  row.peer ? fmt::format("{:>12.2f}{:>8.2f}", row.peer->microseconds,
                                         row.peer->microseconds / row.own.microseconds)
                           : ""));
}

void print_ratios(const std::vector<Row>& rows) {
  double logs = 0;
  double least = HUGE_VAL;
  for (const Row& row : rows) {
    const double ratio = row.peer.value_or(Timing{}).microseconds / row.own.microseconds;
    logs += std::log(ratio);
    least = std::min(least, ratio);
  }
  print_result(fmt::format("# {:.2f} times as fast in the geometric mean, and {:.2f} at worst\n",
                           std::exp(logs / static_cast<double>(rows.size())), least));
}

Json to_json(const std::vector<Row>& rows, const Collective& collective, Backend backend) {
  Json list = Json::array();
  for (const Row& row : rows) {
    Json& object = list.emplace_back(Json{{"bytes", row.bytes},
                                          {"part_count", row.workload.part_count},
                                          {"time_us", row.own.microseconds},
                                          {"algbw", row.algbw()},
                                          {"busbw", row.algbw() * bus_factor(collective)},
                                          {"wrong", row.own.wrong.count}});
    if (!row.schedule.empty()) object["schedule"] = row.schedule;
    if (row.peer) object["peer_time_us"] = row.peer->microseconds;
  }
  return {{"collective", name(collective.kind())},
          {"ranks", collective.ranks()},
          {"in_place", collective.in_place()},
          {"backend", name(backend)},
          {"dtype", name(rows[0].workload.type)},
          {"op", name(rows[0].workload.op)},
          {"rows", list}};
}

void require_right(const std::vector<Row>& rows, std::optional<Peer> peer) {
  for (const Row& row : rows) {
    if (row.own.wrong.count > 0)
      throw ProgramError(fmt::format("at {}, {}", format_size(row.bytes), row.own.wrong.first));
    if (peer && peer != Peer::copy && row.peer && row.peer->wrong.count > 0)
      throw ProgramError(fmt::format("at {}, after {}'s call, {}", format_size(row.bytes),
                                     name(*peer), row.peer->wrong.first),
                         peer == Peer::mpi ? "Open MPI's vector sums of small integers saturate; "
                                             "mpirun --mca op ^avx turns them off"
                                           : "");
  }
}

}  // namespace

Status bench_command(const BenchArguments& arguments) {
  const std::optional<Peer> peer = peer_flag(arguments.against);
  const RuntimeSettings settings(arguments.runtime, /*prefers_gpus=*/peer && peer != Peer::mpi);
  if (arguments.ordinary_buffers && uses_gpus(settings.communicator.backend))
    throw UsageError("--ordinary-buffers are in the host's memory, which a GPU cannot use");
  const Launch launch(settings.communicator, /*needs_mpi=*/peer == Peer::mpi);
  if (peer) require_possible(*peer, launch, settings.communicator.backend);
  const Subject subject = find_subject(arguments, settings.in_place, launch);
  const Collective& collective = subject.collective;
  std::vector<Row> rows = plan_rows(
      arguments, collective, {settings.type.value_or(DataType::f32), settings.op_for(collective)});
  launch.require_memory(collective, rows.back().workload);

  Backend backend = Backend::cpu;
  launch.run(collective.ranks(), [&](Communicator& communicator) {
    std::optional<Plan> plan;
    if (subject.schedule)
      plan = communicator.load(*subject.schedule, {.in_place = collective.in_place()});
    const Baseline baseline =
        peer ? make_baseline(*peer, launch, communicator, rows.back().bytes) : Baseline();
    const bool prints = communicator.rank() == 0 && !arguments.runtime.json;
    if (communicator.rank() == 0) backend = communicator.backend();
    if (prints) print_header(collective, backend, peer);
    for (Row& row : rows) {
      measure(communicator, collective, plan, baseline, arguments.ordinary_buffers, row);
      if (prints) print_row(row, collective);
    }
  });
  if (!launch.speaks()) return Status::fine;
  if (arguments.runtime.json)
    print_json(to_json(rows, collective, backend));
  else if (peer)
    print_ratios(rows);
  require_right(rows, peer);
  return Status::fine;
}

}  // namespace tutti::cli
