// `tutti bench`: times a schedule or a collective over a range of sizes, and prints a table in the
// format of nccl-tests.
#include <tutti/compiler/compile.h>
#include <tutti/compiler/schedule/schedule.h>
#include <tutti/dsl/support/text.h>
#include <tutti/dsl/tensor/box_table.h>
#include <tutti/programs/registry.h>
#include <tutti/runtime/comm/backends.h>
#include <tutti/tools/cli/baseline_kind.h>
#include <tutti/tools/cli/console.h>
#include <tutti/tools/cli/flags.h>
#include <tutti/tools/cli/launcher.h>
#include <tutti/tools/cli/timing_loop.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <filesystem>

namespace tutti::cli {
namespace {

/// One row of the table: a size and its measurements.
struct BenchRow {
  Workload workload;
  std::int64_t bytes = 0;  ///< Size of the larger buffer.
  std::string schedule{};  ///< Set only if the communicator chose the schedule.
  Timing timing{};
  std::optional<Timing> baseline{};

  double algbw() const { return static_cast<double>(bytes) / timing.microseconds / 1e3; }
};

/// What to benchmark. If `schedule` is empty, the communicator chooses one for each size.
struct BenchSubject {
  Collective collective;
  std::optional<VerifiedSchedule> schedule{};
};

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

/// Interprets the positional argument as a collective's name, or else as a schedule file.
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

/// Returns one row for each distinct size, after rounding to a whole number of elements per part.
std::vector<BenchRow> make_bench_rows(const BenchArguments& arguments, const Collective& collective,
                                      Workload workload) {
  const std::int64_t min_bytes = parse_size("-b", arguments.min_bytes);
  const std::int64_t max_bytes = parse_size("-e", arguments.max_bytes);
  const double factor = positive_flag("-f", arguments.factor);
  if (min_bytes > max_bytes)
    throw UsageError(fmt::format("-b is {}, which is above -e, {}", format_size(min_bytes),
                                 format_size(max_bytes)));
  if (factor < 1.01) throw UsageError(fmt::format("-f must be at least 1.01, not {}", factor));

  if (const BoxTable* table = collective.boxes()) {  // A reshard has a single, fixed size.
    workload.part_count = std::max(table->reshard.from().max_local_elements(),
                                   table->reshard.to().max_local_elements());
    return {{.workload = workload, .bytes = workload.part_bytes()}};
  }

  const std::int64_t parts = std::max(collective.max_parts().input, collective.max_parts().output);
  std::vector<BenchRow> rows;
  for (auto size = static_cast<double>(min_bytes); size <= static_cast<double>(max_bytes);) {
    workload.part_count = static_cast<std::int64_t>(size) / parts / size_of(workload.type);
    if (size > 0) workload.part_count = std::max<std::int64_t>(workload.part_count, 1);
    if (rows.empty() || rows.back().workload.part_count != workload.part_count)
      rows.push_back({.workload = workload, .bytes = parts * workload.part_bytes()});
    size = std::max(std::floor(size * factor), size + 1);
  }
  return rows;
}

/// Returns busbw / algbw as nccl-tests defines it: the multiple of the buffer size that crosses
/// each rank's links.
double bus_factor(const Collective& collective) {
  const CollectiveKind kind = collective.kind();
  const double remote_fraction = 1 - 1.0 / collective.ranks();
  if (kind == CollectiveKind::allreduce) return 2 * remote_fraction;
  return kind == CollectiveKind::broadcast || kind == CollectiveKind::reduce ||
                 kind == CollectiveKind::custom
             ? 1
             : remote_fraction;
}

/// Times one row. Every rank must call this function, and only rank 0 writes to `row`.
void measure_row(Communicator& communicator, const Collective& collective,
                 const std::optional<Plan>& plan, const Baseline& baseline, bool is_unregistered,
                 BenchRow& row) {
  const RankBuffers buffers(communicator, collective, row.workload, is_unregistered);
  const Input input = buffers.input_elements();
  const Output output = buffers.output_elements();
  const CollectiveKind kind = collective.kind();
  const CallOptions options = buffers.call_options(collective);
  std::vector<std::function<void()>> candidates;
  if (plan)
    candidates.emplace_back([&, &loaded = *plan] { buffers.run(loaded); });
  else
    candidates.emplace_back([&] { communicator.call(kind, input, output, options); });
  if (baseline) candidates.emplace_back([&] { baseline(kind, input, output, options); });

  const SeededData data(collective, communicator.rank(), row.workload);
  const std::vector<Timing> timings = time_interleaved(communicator, buffers, data, candidates);
  if (communicator.rank() != 0) return;
  if (!plan) row.schedule = communicator.choice(kind, input, output, options).schedule;
  row.timing = timings[0];
  if (baseline) row.baseline = timings[1];
}

void print_bench_header(const Collective& collective, Backend backend,
                        std::optional<BaselineKind> against) {
  print_result(fmt::format(
      "# {} on {} ({}), {}\n"
      "#       size         count    type   redop    root        time    algbw    busbw  #wrong{}\n"
      "#        (B)    (elements)                                (us)   (GB/s)   (GB/s){}\n",
      to_string(collective), pluralize(collective.ranks(), "rank"), name(backend),
      collective.in_place() ? "in place" : "out of place",
      against ? fmt::format("{:>7} time   times", name(*against)) : "",
      against ? "                (us) as fast" : ""));
}

void print_bench_row(const BenchRow& row, const Collective& collective) {
  print_result(fmt::format(
      "{:>12}{:>14}{:>8}{:>8}{:>8}{:>12.2f}{:>9.2f}{:>9.2f}{:>8}{}\n", row.bytes,
      row.workload.part_count, name(row.workload.type), name(row.workload.op),
      has_root(collective.kind()) ? collective.config().root : -1, row.timing.microseconds,
      row.algbw(), row.algbw() * bus_factor(collective), row.timing.wrong.count,
      row.baseline ? fmt::format("{:>12.2f}{:>8.2f}", row.baseline->microseconds,
                                 row.baseline->microseconds / row.timing.microseconds)
                   : ""));
}

void print_speedup_summary(const std::vector<BenchRow>& rows) {
  double log_sum = 0;
  double min_ratio = HUGE_VAL;
  for (const BenchRow& row : rows) {
    const double ratio = row.baseline.value_or(Timing{}).microseconds / row.timing.microseconds;
    log_sum += std::log(ratio);
    min_ratio = std::min(min_ratio, ratio);
  }
  print_result(fmt::format("# {:.2f} times as fast in the geometric mean, and {:.2f} at worst\n",
                           std::exp(log_sum / static_cast<double>(rows.size())), min_ratio));
}

Json to_json(const std::vector<BenchRow>& rows, const Collective& collective, Backend backend) {
  Json list = Json::array();
  for (const BenchRow& row : rows) {
    Json& object = list.emplace_back(Json{{"bytes", row.bytes},
                                          {"part_count", row.workload.part_count},
                                          {"time_us", row.timing.microseconds},
                                          {"algbw", row.algbw()},
                                          {"busbw", row.algbw() * bus_factor(collective)},
                                          {"wrong", row.timing.wrong.count}});
    if (!row.schedule.empty()) object["schedule"] = row.schedule;
    if (row.baseline) object["peer_time_us"] = row.baseline->microseconds;
  }
  return {{"collective", name(collective.kind())},
          {"ranks", collective.ranks()},
          {"in_place", collective.in_place()},
          {"backend", name(backend)},
          {"dtype", name(rows[0].workload.type)},
          {"op", name(rows[0].workload.op)},
          {"rows", list}};
}

/// Throws a ProgramError for the first row with a wrong result. The copy baseline computes nothing,
/// so its result is ignored.
void require_correct_results(const std::vector<BenchRow>& rows,
                             std::optional<BaselineKind> against) {
  for (const BenchRow& row : rows) {
    if (row.timing.wrong.count > 0)
      throw ProgramError(fmt::format("at {}, {}", format_size(row.bytes), row.timing.wrong.first));
    if (against && against != BaselineKind::copy && row.baseline && row.baseline->wrong.count > 0)
      throw ProgramError(fmt::format("at {}, after {}'s call, {}", format_size(row.bytes),
                                     name(*against), row.baseline->wrong.first),
                         against == BaselineKind::mpi
                             ? "Open MPI's vector sums of small integers saturate; "
                               "mpirun --mca op ^avx turns them off"
                             : "");
  }
}

}  // namespace

ExitCode bench_command(const BenchArguments& arguments) {
  const std::optional<BaselineKind> against = baseline_flag(arguments.against);
  const RuntimeSettings settings(arguments.runtime,
                                 /*prefers_gpus=*/against && against != BaselineKind::mpi);
  if (arguments.ordinary_buffers && uses_gpus(settings.communicator.backend))
    throw UsageError("--ordinary-buffers allocates host memory, which a GPU cannot use");
  const Launcher launcher(settings.communicator, /*needs_mpi=*/against == BaselineKind::mpi);
  if (against) require_baseline_usable(*against, launcher, settings.communicator.backend);
  const BenchSubject subject = find_subject(arguments, settings.in_place, launcher);
  const Collective& collective = subject.collective;
  std::vector<BenchRow> rows = make_bench_rows(
      arguments, collective, {settings.type.value_or(DataType::f32), settings.op_for(collective)});
  launcher.require_memory(collective, rows.back().workload);

  Backend backend = Backend::cpu;
  launcher.run(collective.ranks(), [&](Communicator& communicator) {
    std::optional<Plan> plan;
    if (subject.schedule)
      plan = communicator.load(*subject.schedule, {.in_place = collective.in_place()});
    const Baseline baseline =
        against ? make_baseline(*against, launcher, communicator, rows.back().bytes) : Baseline();
    const bool prints = communicator.rank() == 0 && !arguments.runtime.json;
    if (communicator.rank() == 0) backend = communicator.backend();
    if (prints) print_bench_header(collective, backend, against);
    for (BenchRow& row : rows) {
      measure_row(communicator, collective, plan, baseline, arguments.ordinary_buffers, row);
      if (prints) print_bench_row(row, collective);
    }
  });
  if (!launcher.has_rank_zero()) return ExitCode::success;
  if (arguments.runtime.json)
    print_json(to_json(rows, collective, backend));
  else if (against)
    print_speedup_summary(rows);
  require_correct_results(rows, against);
  return ExitCode::success;
}

}  // namespace tutti::cli
