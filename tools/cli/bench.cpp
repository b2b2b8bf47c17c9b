#include <tutti/compiler/compile.h>
#include <tutti/dsl/support/text.h>
#include <tutti/dsl/tensor/box_table.h>
#include <tutti/programs/registry.h>
#include <tutti/runtime/data/seeded_data.h>
#include <tutti/runtime/data/timing.h>
#include <tutti/tools/cli/console.h>
#include <tutti/tools/cli/flags.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

namespace tutti::cli {
namespace {

constexpr double budget_microseconds = 200'000;  // a size; set-up and checking come on top
constexpr int most_calls = 2000;

struct Row {
  Workload workload;
  std::int64_t bytes = 0;  ///< Of the larger buffer.
  double microseconds = 0;
  WrongElements wrong{};

  double algbw() const { return static_cast<double>(bytes) / microseconds / 1e3; }
};

/// A collective's name stands for its built-in program; anything else is a file.
VerifiedSchedule find_schedule(const BenchArguments& arguments, std::optional<bool> in_place) {
  const std::optional<Pattern> pattern = find_pattern(arguments.subject);
  if (!pattern) return VerifiedSchedule::load(arguments.subject);
  const Topology topology = topology_of(arguments.topology);
  std::vector<std::string> settings;
  if (in_place) settings.push_back(fmt::format("in_place={}", *in_place));
  return compile(default_program(*pattern).record(topology, settings), topology);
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
    workload.part_count = std::max(table->reshard.from().most_local_elements(),
                                   table->reshard.to().most_local_elements());
    return {{.workload = workload, .bytes = workload.part_bytes()}};
  }

  const std::int64_t parts =
      std::max(collective.most_parts().input, collective.most_parts().output);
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
  const Pattern pattern = collective.pattern();
  const double others = 1 - 1.0 / collective.ranks();
  if (pattern == Pattern::allreduce) return 2 * others;
  return pattern == Pattern::broadcast || pattern == Pattern::reduce || pattern == Pattern::custom
             ? 1
             : others;
}

/// Times one row after another. All ranks call `measure` together.
class Stopwatch {
 public:
  explicit Stopwatch(int ranks) : times_(ranks), wrong_(ranks) {}

  /// The median call, where a call's time is its slowest rank's. Rank 0 fills in the row.
  void measure(Communicator& communicator, const Plan& plan, Row& row) {
    const int rank = communicator.rank();
    const auto start = std::chrono::steady_clock::now();
    const RankBuffers buffers(communicator, plan.collective(), row.workload);
    const SeededData data(plan.collective(), rank, row.workload);
    data.prepare(buffers);

    std::vector<double> times;
    for (bool more = true; more; more = goes_on_) {
      if (!times.empty()) data.write_input(buffers);
      times.push_back(time_call(communicator, [&] { buffers.run(plan); }));
      if (rank == 0) {
        const std::chrono::duration<double, std::micro> spent =
            std::chrono::steady_clock::now() - start;
        goes_on_ = times.size() < most_calls && spent.count() + times.back() < budget_microseconds;
      }
      communicator.barrier();
    }
    times_[rank] = std::move(times);
    wrong_[rank] = data.check(buffers);
    communicator.barrier();
    if (rank == 0) summarize(row);
  }

 private:
  void summarize(Row& row) const {
    std::vector<double> slowest = times_[0];
    for (const std::vector<double>& times : times_)
      std::ranges::transform(slowest, times, slowest.begin(), std::ranges::max);
    if (slowest.size() > 1) slowest.erase(slowest.begin());  // it warmed the FIFOs
    row.microseconds = median(slowest);
    for (const WrongElements& wrong : wrong_) row.wrong += wrong;
  }

  std::vector<std::vector<double>> times_;  // by rank
  std::vector<WrongElements> wrong_;
  bool goes_on_ = false;
};

void print_header(const Collective& collective, Backend backend) {
  print_result(fmt::format("# {} on {} ({}), {}\n", to_string(collective),
                           counted(collective.ranks(), "rank"), name(backend),
                           collective.in_place() ? "in place" : "out of place"));
  print_result(
      "#       size         count    type   redop    root        time    algbw    busbw  #wrong\n"
      "#        (B)    (elements)                                (us)   (GB/s)   (GB/s)\n");
}

void print_row(const Row& row, const Collective& collective) {
  print_result(fmt::format("{:>12}{:>14}{:>8}{:>8}{:>8}{:>12.2f}{:>9.2f}{:>9.2f}{:>8}\n", row.bytes,
                           row.workload.part_count, name(row.workload.type), name(row.workload.op),
                           has_root(collective.pattern()) ? collective.shape().root : -1,
                           row.microseconds, row.algbw(), row.algbw() * bus_factor(collective),
                           row.wrong.count));
}

Json to_json(const std::vector<Row>& rows, const Collective& collective, Backend backend) {
  Json list = Json::array();
  for (const Row& row : rows)
    list.push_back({{"bytes", row.bytes},
                    {"count", row.workload.part_count},
                    {"time_us", row.microseconds},
                    {"algbw", row.algbw()},
                    {"busbw", row.algbw() * bus_factor(collective)},
                    {"wrong", row.wrong.count}});
  return {{"collective", name(collective.pattern())},
          {"ranks", collective.ranks()},
          {"in_place", collective.in_place()},
          {"backend", name(backend)},
          {"dtype", name(rows[0].workload.type)},
          {"op", name(rows[0].workload.op)},
          {"rows", list}};
}

}  // namespace

Status bench_command(const BenchArguments& arguments) {
  const RuntimeSettings settings(arguments.runtime);
  const Backend backend = settings.communicator.backend;
  const VerifiedSchedule schedule = find_schedule(arguments, settings.in_place);
  const Collective collective =
      schedule.collective(settings.in_place.value_or(schedule.schedule().in_place));
  std::vector<Row> rows = plan_rows(
      arguments, collective, {settings.type.value_or(DataType::f32), settings.op_for(collective)});
  require_memory(collective, rows.back().workload, backend);

  Stopwatch stopwatch(collective.ranks());
  const auto measure_rows = [&](Communicator& communicator) {
    const Plan plan = communicator.load(schedule, {.in_place = collective.in_place()});
    const bool prints = communicator.rank() == 0 && !arguments.runtime.json;
    if (prints) print_header(collective, backend);
    for (Row& row : rows) {
      stopwatch.measure(communicator, plan, row);
      if (prints) print_row(row, collective);
    }
  };
  Communicator::threads(collective.ranks(), measure_rows, settings.communicator);
  if (arguments.runtime.json) print_json(to_json(rows, collective, backend));

  const auto wrong = std::ranges::find_if(rows, [](const Row& row) { return row.wrong.count > 0; });
  if (wrong == rows.end()) return Status::fine;
  throw ProgramError(fmt::format("at {}, {}", format_size(wrong->bytes), wrong->wrong.first));
}

}  // namespace tutti::cli
