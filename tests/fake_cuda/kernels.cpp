// The kernels, as g++ builds them. Before one runs, the pointers that it will follow are checked.
#include <tutti/runtime/cuda/device/ll_kernel.h>
#include <tutti/runtime/cuda/device/round_kernel.h>
#include <tutti/runtime/cuda/device/simple_kernel.h>
#include <tutti/tests/fake_cuda/emulated_thread.h>
#include <tutti/tests/fake_cuda/machine.h>

#include <span>

namespace tutti {

const void* cuda::kernel_address(Kernel kernel) {
  static constexpr std::array kernels{Kernel::simple, Kernel::low_latency, Kernel::probe,
                                      Kernel::round};
  return &kernels[static_cast<int>(kernel)];
}

namespace fake_cuda {
namespace {

using namespace cuda;

class Inspector {
 public:
  explicit Inspector(int gpu) : gpu_(gpu) {}

  bool passes() const { return passes_; }

  bool local(const void* address, std::size_t bytes = 1) {
    return require(machine().is_local(gpu_, address, bytes));
  }
  bool reachable(const void* address, std::size_t bytes = 1) {
    return require(machine().is_reachable(gpu_, address, bytes));
  }

  /// Checks each page of one of the launch's ranks, and then passes it to `visit`.
  void pages(const DevicePlan& plan, int local_rank, int local_ranks,
             const std::function<void(PlanPage&)>& visit) {
    for (std::int64_t index = local_rank;; index += local_ranks) {
      const std::byte* address = plan.pages + index * plan.page_bytes;
      if (!local(address, plan.page_bytes)) return;
      auto& page = *reinterpret_cast<PlanPage*>(const_cast<std::byte*>(address));
      visit(page);
      if (page.is_last) return;
    }
  }

  /// An empty buffer may be null, and is then not touched.
  void buffer(DeviceOperand operand, const Buffers& buffers) {
    const std::byte* address = operand.is(DeviceSpace::input) ? buffers.input : buffers.output;
    if (address != nullptr) reachable(address, 0);
  }

 private:
  bool require(bool holds) {
    if (!holds)
      machine().complain("a kernel gets a pointer of another GPU or process, or a stale one");
    passes_ &= holds;
    return holds;
  }

  int gpu_;
  bool passes_ = true;
};

/// Each operand of the page once. Sources and targets may repeat.
std::vector<DeviceOperand> operands_of(const PlanPage& page) {
  std::vector<DeviceOperand> operands;
  for (int index = 0; index < page.op_count; ++index) {
    const DeviceOp& op = page.ops[index];
    std::copy_n(op.operands.begin(), op.source_count, std::back_inserter(operands));
    std::copy_n(op.operands.begin() + max_sources, op.target_count, std::back_inserter(operands));
  }
  return operands;
}

void inject_plan_fault(PlanPage& page, PlanFault fault) {
  for (PeerRole& role : page.roles) {
    if (fault == PlanFault::no_credit_waits) role.waits_for_credit = 0;
    if (fault == PlanFault::no_exit_waits) role.exit_levels = 0;
  }
}

bool inspect(int gpu, const Grid& grid, const KernelArgs& args) {
  Inspector inspector(gpu);
  inspector.reachable(args.errors.abort, sizeof(Word) + args.ranks * sizeof(RankErrors));
  inspector.local(args.local_pools, grid.ranks * args.layout.bytes);
  if (!inspector.local(static_cast<const void*>(args.pools), args.ranks * sizeof(std::byte*)))
    return false;
  for (const std::byte* pool : std::span(args.pools, args.ranks))
    if (pool != nullptr) inspector.reachable(pool, args.layout.bytes);
  if (grid.workers * std::int64_t{sizeof(Mailbox)} > args.layout.ll_offset)
    machine().complain("a launch has more workers than mailboxes");

  const DevicePlan& plan = args.plans[static_cast<int>(args.memory)];
  if (args.layout.staging_offset + 2 * grid.workers * plan.set_bytes > args.layout.bytes)
    machine().complain("a launch needs more staging than the pool has");
  for (int local = 0; local < grid.ranks; ++local)
    inspector.pages(plan, local, grid.ranks, [&](PlanPage& page) {
      for (const DeviceOperand operand : operands_of(page))
        if (operand.is(DeviceSpace::slot))
          inspector.reachable(args.pools[operand.rank]);
        else if (operand.rank == page.rank || !args.exchanges_buffers)
          inspector.buffer(operand, args.buffers[operand.rank]);
      if (const auto fault = machine().settings.plan_fault) inject_plan_fault(page, *fault);
    });
  return inspector.passes();
}

void run_workers(Crew& crew, int gpu, Grid grid, const KernelArgs& args) {
  if (!inspect(gpu, grid, args)) return;
  const Settings& settings = machine().settings;
  std::deque<Block> blocks;
  for (int index = 0; index < grid.workers * grid.ranks; ++index) {
    Block& block = blocks.emplace_back(settings);
    block.local_pools = {args.local_pools,
                         static_cast<std::size_t>(grid.ranks * args.layout.bytes)};
    block.gpu = gpu;
  }
  const int threads = settings.warps * Block::warp_size;
  crew.run(grid.workers * grid.ranks * threads, [&](int number) {
    const int index = number / threads;
    if (gpu == 0 && settings.dead_block == index) return;
    EmulatedThread thread(blocks[index], number % threads,
                          {index % grid.workers, grid.workers, index / grid.workers, grid.ranks});
    grid.is_low_latency ? LlWorker(args, thread).run() : SimpleWorker(args, thread).run();
  });

  // The page in shared memory is that of the plan which the kernel has chosen.
  const PlanPage& page = blocks[0].shared.page;
  if (gpu != 0 || settings.dead_block != 0)
    grid.direct_operands =
        static_cast<int>(std::ranges::count_if(operands_of(page), [&](auto operand) {
          return !operand.is(DeviceSpace::slot) && operand.rank != page.rank;
        }));
  const std::scoped_lock lock(machine().mutex);
  machine().last_grid = grid;
}

void run_probe_block(int gpu, const ProbeArgs& args) {
  if (!Inspector(gpu).local(static_cast<const void*>(args.pools)) ||
      machine().settings.drops_peer_writes)
    return;
  Block block(machine().settings);
  for (int index = 0; index < machine().settings.warps * Block::warp_size; ++index) {
    EmulatedThread thread(block, index, {});
    run_probe(args, thread);
  }
}

/// Two blocks run at a time, so that the sanitizer can check neighbours against each other.
void run_round_blocks(Crew& crew, int gpu, const Grid& grid, const RoundArgs& args) {
  const Settings& settings = machine().settings;
  Inspector inspector(gpu);
  inspector.reachable(args.errors.abort);
  inspector.local(args.counters, sizeof(RoundCounters));
  inspector.pages(args.plan, 0, 1, [&](const PlanPage& page) {
    for (const DeviceOperand operand : operands_of(page))
      if (operand.is(DeviceSpace::slot))
        inspector.local(args.staging + operand.index * args.plan.slot_bytes, args.plan.slot_bytes);
      else
        inspector.buffer(operand, args.buffers);
  });
  if (!inspector.passes()) return;
  std::deque<Block> blocks;
  for (int index = 0; index < grid.workers; ++index) blocks.emplace_back(settings);
  const int threads = settings.warps * Block::warp_size;
  crew.run(std::min(grid.workers, 2) * threads, [&](int number) {
    for (int worker = number / threads; worker < grid.workers; worker += 2) {
      EmulatedThread thread(blocks[worker], number % threads, {worker, grid.workers});
      run_round(args, thread);
    }
  });
  const std::scoped_lock lock(machine().mutex);
  machine().last_grid = grid;
}

}  // namespace

Stream::Work prepare_kernel(const void* address, Grid grid, const void* argument) {
  const Kernel kernel = *static_cast<const Kernel*>(address);
  const int gpu = current_gpu();
  if (kernel == Kernel::probe)
    return
        [=, args = *static_cast<const ProbeArgs*>(argument)](Crew&) { run_probe_block(gpu, args); };
  if (kernel == Kernel::round)
    return [=, args = *static_cast<const RoundArgs*>(argument)](Crew& crew) {
      run_round_blocks(crew, gpu, grid, args);
    };
  grid.is_low_latency = kernel == Kernel::low_latency;
  return [=, args = *static_cast<const KernelArgs*>(argument)](Crew& crew) {
    run_workers(crew, gpu, grid, args);
  };
}

}  // namespace fake_cuda
}  // namespace tutti
