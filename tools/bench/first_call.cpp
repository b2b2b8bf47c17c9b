// Compares the CPU time of a communicator's first allreduce, summed over ranks that are processes,
// with the CPU time of compiling its program once.
//
//   first_call [RANKS [SIZE...]]    By default, 128 ranks, and the sizes 1K and 257K.
//
// Each size gets a new communicator, and each reference compilation a new process. So all of them
// pay for their own page faults.
#include <tutti/compiler/compile.h>
#include <tutti/compiler/lower_to_plan.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/text.h>
#include <tutti/programs/registry.h>
#include <tutti/runtime/cpu/op_runner.h>
#include <tutti/tools/workload/seeded_data.h>
#include <tutti/topologies/catalog.h>

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <ctime>

using namespace tutti;

namespace {

/// One row of the table. Times are CPU time in milliseconds.
struct Row {
  std::array<char, 64> program{};
  double first_call = 0;
  double first_call_on_rank_0 = 0;
  double second_call = 0;
  double compile = 0;
  double compile_and_lower = 0;
  double rank_0_mebibytes = 0;
  double other_rank_mebibytes = 0;
};

/// Returns the CPU time of all threads of this process.
double cpu_milliseconds() {
  timespec time{};
  ::clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) * 1e3 + static_cast<double>(time.tv_nsec) / 1e6;
}

double peak_resident_mebibytes() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

/// Runs on every rank. Waiting inside a call counts as its CPU time, and the barriers do not.
void measure_calls(Communicator& comm, std::int64_t bytes, Row& row) {
  const Collective collective = allreduce({.ranks = comm.ranks(), .in_place = true});
  const Workload workload{.part_count = bytes / size_of(DataType::f32)};
  const RankBuffers buffers(comm, collective, workload);
  const SeededData data(collective, comm.rank(), workload);
  const auto measure_call = [&] {
    data.prepare(buffers);
    comm.barrier();
    const double start = cpu_milliseconds();
    buffers.call(collective);
    const double milliseconds = cpu_milliseconds() - start;
    comm.barrier();
    if (const WrongElements wrong = data.check(buffers); wrong.count > 0)
      throw ProgramError(wrong.first);
    return milliseconds;
  };
  const double first_call = measure_call();
  const double second_call = measure_call();
  const auto ranks = comm.exchange(std::array{first_call, second_call, peak_resident_mebibytes()});
  if (comm.rank() != 0) return;

  for (int rank = 0; const auto& [first, second, mebibytes] : ranks) {
    row.first_call += first;
    row.second_call += second;
    double& peak = rank++ == 0 ? row.rank_0_mebibytes : row.other_rank_mebibytes;
    peak = std::max(peak, mebibytes);
  }
  row.first_call_on_rank_0 = first_call;
  comm.choice(collective.kind(), buffers.input_elements(), buffers.output_elements())
      .schedule.copy(row.program.data(), row.program.size() - 1);
}

/// Records, compiles and verifies the program. Then lowers it to the plans that
/// runtime/cpu/shm_context.cpp makes of a built-in allreduce for ranks that are processes. The ring
/// is only for sizes that are too large for flags.
void measure_compilation(int ranks, Row& row) {
  const double start = cpu_milliseconds();
  const Topology topology = full(ranks);
  const VerifiedSchedule schedule =
      compile(find_program(row.program.data()).record(topology, {"in_place=true"}), topology);
  row.compile = cpu_milliseconds() - start;

  using enum AccessMode;
  const Dataflow dataflow = build_dataflow(schedule, /*in_place=*/true);
  std::vector<ExecutionPlan> plans;
  for (const LoweringOptions& options :
       {cpu::host_lowering(direct, SyncMode::signals, Initiator::receiver),
        cpu::host_lowering(staged, SyncMode::signals, Initiator::receiver),
        cpu::host_lowering(staged, SyncMode::flags, Initiator::sender)})
    if (options.sync != SyncMode::flags || std::string_view(row.program.data()) != "allreduce_ring")
      plans.push_back(lower_to_plan(schedule, dataflow, options));
  row.compile_and_lower = cpu_milliseconds() - start;
}

Row measure_size(int ranks, std::int64_t bytes) {
  // The child processes write the row, so it is in shared memory.
  void* shared =
      ::mmap(nullptr, sizeof(Row), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw EnvironmentError("cannot map shared memory");
  Row& row = *new (shared) Row;
  Communicator::processes(ranks, [&](Communicator& comm) { measure_calls(comm, bytes, row); });
  Communicator::processes(1, [&](Communicator&) { measure_compilation(ranks, row); });
  const Row result = row;
  ::munmap(shared, sizeof(Row));
  return result;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::int64_t ranks = argc > 1 ? parse_integer(argv[1]).value_or(0) : 128;
  if (ranks < 2 || ranks > limits::ranks)
    throw UsageError(
        fmt::format("usage: first_call [RANKS [SIZE...]], with 2 to {} ranks", limits::ranks));
  std::vector<std::int64_t> sizes;
  for (int i = 2; i < argc; ++i) sizes.push_back(parse_size("SIZE", argv[i]));
  if (sizes.empty()) sizes = {1 << 10, 257 << 10};

  for (const std::int64_t bytes : sizes) {
    const Row row = measure_size(static_cast<int>(ranks), bytes);
    fmt::print("{} of {} on {} ranks\n", row.program.data(), format_size(bytes), ranks);
    fmt::print("  {:<36}{:>10}{:>12}{:>20}\n", "", "CPU (ms)", "/ compile", "/ compile and lower");
    const auto print_time = [&](std::string_view label, double time) {
      fmt::print("  {:<36}{:>10.1f}{:>12.2f}{:>20.2f}\n", label, time, time / row.compile,
                 time / row.compile_and_lower);
    };
    print_time("compile, in one process", row.compile);
    print_time("compile and lower, in one process", row.compile_and_lower);
    print_time("first call, on rank 0", row.first_call_on_rank_0);
    print_time("first call, on all ranks", row.first_call);
    print_time("second call, on all ranks", row.second_call);
    print_time("first call minus second call", row.first_call - row.second_call);
    fmt::print("  peak resident memory: {:.1f} MiB on rank 0, at most {:.1f} MiB on the others\n",
               row.rank_0_mebibytes, row.other_rank_mebibytes);
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
