// The kernels, as g++ builds them. Before one runs, every pointer that it will follow is checked.
#include <tutti/runtime/cuda/kernel.h>
#include <tutti/runtime/cuda/round_kernel.h>
#include <tutti/tests/stand_in/lane.h>
#include <tutti/tests/stand_in/machine.h>

#include <span>

namespace tutti {

const void* cuda::kernel_address(Kernel kernel) {
  static constexpr std::array kernels{Kernel::simple, Kernel::low_latency, Kernel::probe,
                                      Kernel::round};
  return &kernels[static_cast<int>(kernel)];
}

namespace stand_in {
namespace {

using namespace cuda;

class Inspector {
 public:
  explicit Inspector(int gpu) : gpu_(gpu) {}

  bool passes() const { return passes_; }

  /// The kernel never follows a null pointer.
  bool local(const void* address, std::size_t bytes = 1) {
    return require(address == nullptr || machine().is_local(gpu_, address, bytes));
  }
  bool reachable(const void* address, std::size_t bytes = 1) {
    return require(address == nullptr || machine().is_reachable(gpu_, address, bytes));
  }

  void job(const Job& job) {
    local(job.contributions);
    local(job.boxes.chunks);
    local(job.boxes.axes);
    reachable(job.alarm, sizeof(Alarm));
  }

  void buffers(const RankEntry& rank, const Call& call) {
    if (rank.input_chunks > 0 && call.part_count > 0 && rank.first_box == 0) reachable(call.input);
    if (rank.output_chunks > 0 && call.part_count > 0 && rank.first_box == 0)
      reachable(call.output);
  }

  void station(const Launch& launch, const Station& station) {
    const int depth = launch.job.dimensions.fifo_depth;
    local(station.tallies, station.siblings * sizeof(Tally));
    local(station.workspace);
    local(station.in.inbox, sizeof(Inbox));
    local(station.in.slots, depth * station.in.slot_bytes);
    local(station.out.credit, sizeof(Credit));
    far(station.in.scope, station.in.credit, sizeof(Credit));
    far(station.out.scope, station.out.inbox, sizeof(Inbox));
    far(station.out.scope, station.out.slots, depth * station.out.slot_bytes);
    buffers(station.rank, launch.call_of(station.seat));
    if (is_direct(launch, station)) buffers(station.receiver, launch.call_of(station.out.peer));
  }

  static bool is_direct(const Launch& launch, const Station& station) {
    return station.out.is_direct &&
           (station.out.scope == Scope::gpu || launch.is_direct_between_gpus);
  }

 private:
  void far(Scope scope, const void* address, std::size_t bytes) {
    scope == Scope::gpu ? local(address, bytes) : reachable(address, bytes);
  }

  bool require(bool holds) {
    if (!holds)
      machine().complain("a kernel gets a pointer of another GPU or process, or a stale one");
    passes_ &= holds;
    return holds;
  }

  int gpu_;
  bool passes_ = true;
};

std::ptrdiff_t shadow_distance(const Link& link) {
  const std::optional<Allocation> slab = machine().find(link.slots);
  return slab ? static_cast<std::ptrdiff_t>(slab->shadow_distance()) : 0;
}

void interpret_grid(Crew& crew, int gpu, Kernel kernel, Grid grid, const Launch& launch) {
  const Settings& settings = machine().settings;
  Inspector inspector(gpu);
  inspector.job(launch.job);
  inspector.local(launch.steps);
  inspector.local(launch.prerequisites);
  inspector.reachable(launch.stalls);
  if (!inspector.local(launch.stations, grid.blocks * sizeof(Station))) return;
  std::deque<Block> blocks;
  for (const Station& station : std::span(launch.stations, grid.blocks)) {
    inspector.station(launch, station);
    Block& block = blocks.emplace_back(settings);
    block.station = station;
    block.in_shadow = shadow_distance(station.in);
    block.out_shadow = shadow_distance(station.out);
    for (int step = station.first_step; step < station.end_step && inspector.passes(); ++step)
      if (launch.steps[step].sends_directly && Inspector::is_direct(launch, station))
        ++grid.direct_steps;
  }
  if (!inspector.passes()) return;

  if (kernel == Kernel::probe) {
    for (int index = 0; index < grid.blocks && !settings.drops_peer_writes; ++index) {
      Lane lane(blocks[index], 0);
      lane.become(index);
      probe(launch, lane);
    }
    return;
  }
  crew.run(grid.blocks * settings.lanes, [&](int thread) {
    const int index = thread / settings.lanes;
    Lane lane(blocks[index], thread % settings.lanes);
    lane.become(index);
    if (gpu == 0 && settings.dead_block == index) return;
    grid.is_low_latency ? interpret<LowLatency>(launch, lane) : interpret<Simple>(launch, lane);
  });
  const std::scoped_lock lock(machine().mutex);
  machine().last_grid = grid;
}

/// Two blocks run at a time, so that the sanitizer can hold neighbours against each other.
void run_round_grid(Crew& crew, int gpu, int count, const RoundLaunch& launch) {
  const Settings& settings = machine().settings;
  Inspector inspector(gpu);
  inspector.job(launch.job);
  inspector.buffers(launch.rank, launch.job.call);
  if (launch.step_count > 0) inspector.local(launch.steps, launch.step_count * sizeof(RoundStep));
  inspector.local(launch.tallies, count * sizeof(RoundTally));
  if (!inspector.passes()) return;
  std::array blocks{Block(settings), Block(settings)};
  crew.run(std::min(count, 2) * settings.lanes, [&](int thread) {
    Lane lane(blocks[thread / settings.lanes], thread % settings.lanes);
    for (int index = thread / settings.lanes; index < count; index += 2) {
      lane.become(index);
      run_round(launch, lane);
      ::pthread_barrier_wait(
          &blocks[thread / settings.lanes].barrier);  // the next has the same desk
    }
  });
}

}  // namespace

Stream::Work prepare_kernel(const void* address, int blocks, int lanes, const void* argument) {
  const Kernel kernel = *static_cast<const Kernel*>(address);
  const int gpu = current_gpu();
  if (kernel == Kernel::round)
    return [=, launch = *static_cast<const RoundLaunch*>(argument)](Crew& crew) {
      run_round_grid(crew, gpu, blocks, launch);
    };
  return [=, launch = *static_cast<const Launch*>(argument)](Crew& crew) {
    interpret_grid(crew, gpu, kernel, {blocks, lanes, kernel == Kernel::low_latency}, launch);
  };
}

}  // namespace stand_in
}  // namespace tutti
