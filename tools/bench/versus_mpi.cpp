// The interpreted ring allreduce beside MPI_Allreduce, in one run: f32 sum, in place, on 2 ranks.
//
//   mpirun -np 2 --bind-to core build/versus_mpi [SIZE...]
//
// The two take turns on the same cores, with memory from the same allocator. While process 0 runs
// tutti's ranks as threads, process 1 sleeps. Before each call the input is written anew, and after
// it every element is checked. A call's time is its slower rank's; a turn's is its median call's.
// The ratio is taken turn by turn, since a virtual machine's cores may move between turns.
#include <tutti/compiler/compile.h>
#include <tutti/dsl/support/text.h>
#include <tutti/programs/registry.h>
#include <tutti/runtime/data/timing.h>
#include <tutti/runtime/engine.h>
#include <tutti/topologies/catalog.h>

#include <fmt/core.h>
#include <malloc.h>
#include <mpi.h>
#include <sched.h>

#include <array>
#include <climits>
#include <thread>

namespace tutti {
namespace {

constexpr int ranks = 2;
constexpr int turns = 21;

using Times = std::vector<double>;

/// One rank's buffer. Its contents differ from call to call, so a stale result is caught.
class Data {
 public:
  Data(int rank, std::int64_t bytes)
      : rank_(rank),
        memory_(make_cpu_engine()->allocate(bytes)),
        elements_(reinterpret_cast<float*>(memory_.get()), bytes / sizeof(float)) {}

  /// `timed_call` reduces the elements, and returns its microseconds.
  template <class TimedCall>
  Times measure(int calls, TimedCall timed_call) {
    Times times;
    for (int call = 0; call <= calls; ++call) {
      const auto unit = [&](std::size_t i) {
        return static_cast<float>((static_cast<int>(i) + call) & 0xffff);
      };
      for (std::size_t i = 0; i < elements_.size(); ++i)
        elements_[i] = unit(i) * static_cast<float>(rank_ + 1);
      const double microseconds = timed_call(elements_);
      if (call > 0) times.push_back(microseconds);  // the first warms up

      int wrong = 0;
      for (std::size_t i = 0; i < elements_.size(); ++i)
        wrong += elements_[i] != 3 * unit(i) ? 1 : 0;
      if (wrong > 0) throw ProgramError(fmt::format("rank {} has {} wrong elements", rank_, wrong));
    }
    return times;
  }

 private:
  int rank_;
  std::shared_ptr<std::byte> memory_;
  std::span<float> elements_;
};

void run_on(std::span<const int> cores) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int core : cores) CPU_SET(core, &set);
  if (::sched_setaffinity(0, sizeof set, &set) != 0) throw EnvironmentError("cannot choose a core");
}

Times time_mpi(int rank, std::int64_t bytes, int calls) {
  Times times = Data(rank, bytes).measure(calls, [](std::span<float> data) {
    MPI_Barrier(MPI_COMM_WORLD);
    const double microseconds = microseconds_of([&] {
      MPI_Allreduce(MPI_IN_PLACE, data.data(), length(data), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    });
    MPI_Barrier(MPI_COMM_WORLD);
    return microseconds;
  });
  MPI_Allreduce(MPI_IN_PLACE, times.data(), length(times), MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return times;
}

Times time_tutti(const VerifiedSchedule& ring, std::span<const int> cores, std::int64_t bytes,
                 int calls) {
  std::array<Times, ranks> times;
  run_on(cores);
  Communicator::threads(ranks, [&](Communicator& communicator) {
    const int rank = communicator.rank();
    run_on(cores.subspan(rank, 1));
    const Plan plan = communicator.load(ring);
    times[rank] = Data(rank, bytes).measure(calls, [&](std::span<float> data) {
      return time_call(communicator, [&] { communicator.run(plan, data, data); });
    });
  });
  run_on(cores.first(1));
  std::ranges::transform(times[0], times[1], times[0].begin(), std::ranges::max);
  return times[0];
}

/// MPI_Barrier would spin, on a core that tutti needs.
void meet_asleep() {
  MPI_Request request{};
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  for (int done = 0; done == 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE))
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
}

void compare(std::vector<std::string> sizes) {
  int rank = 0;
  int processes = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &processes);
  std::array<int, ranks> cores{};
  const int core = ::sched_getcpu();
  if (processes == ranks)
    MPI_Allgather(&core, 1, MPI_INT, cores.data(), 1, MPI_INT, MPI_COMM_WORLD);
  if (cores[0] == cores[1])
    throw UsageError("this needs 2 processes on 2 cores", "use mpirun -np 2 --bind-to core");
  run_on({&core, 1});

  const Topology pair = full(ranks);
  const VerifiedSchedule ring = compile(find_program("allreduce_ring").record(pair), pair);
  if (sizes.empty()) sizes = {"8", "1K", "64K", "1M", "16M", "64M"};
  if (rank == 0)
    fmt::print("{:>10}{:>14}{:>14}{:>8}   {}\n", "size", "tutti (us)", "MPI (us)", "ratio",
               "range");
  for (const std::string& size : sizes) {
    const std::int64_t bytes = parse_size("a size", size);
    if (bytes < 4 || bytes > INT_MAX) throw UsageError("a size is from 4 bytes to under 2 GiB");
    const auto calls = static_cast<int>(std::clamp<std::int64_t>((64 << 20) / bytes, 3, 1000));
    Times ours;
    Times theirs;
    Times ratios;
    for (int turn = 0; turn < turns; ++turn) {
      theirs.push_back(median(time_mpi(rank, bytes, calls)));
      if (rank == 0) {
        ours.push_back(median(time_tutti(ring, cores, bytes, calls)));
        ratios.push_back(theirs.back() / ours.back());
      }
      meet_asleep();
    }
    if (rank == 0)
      fmt::print("{:>10}{:>14.2f}{:>14.2f}{:>8.2f}   {:.2f} to {:.2f}\n", format_size(bytes),
                 median(ours), median(theirs), median(ratios), std::ranges::min(ratios),
                 std::ranges::max(ratios));
  }
}

}  // namespace
}  // namespace tutti

int main(int argc, char** argv) {
  // Open MPI allocates in every large call. With these it gets its pages back, and runs 2x as fast.
  ::mallopt(M_MMAP_MAX, 0);              // NOLINT(concurrency-mt-unsafe)
  ::mallopt(M_TRIM_THRESHOLD, INT_MAX);  // NOLINT(concurrency-mt-unsafe)
  MPI_Init(&argc, &argv);
  try {
    tutti::compare({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::ignore = std::fprintf(stderr, "%s\n", error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  return MPI_Finalize();
}
