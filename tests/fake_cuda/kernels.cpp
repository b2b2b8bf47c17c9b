// Runs the kernels' source, compiled for the host. Before a kernel runs, fake CUDA checks the
// pointers that it will dereference.
#include <tutti/runtime/cuda/device/ll_kernel.h>
#include <tutti/runtime/cuda/device/round_kernel.h>
#include <tutti/runtime/cuda/device/simple_kernel.h>
#include <tutti/runtime/cuda/device/strided_copy_kernel.h>
#include <tutti/tests/fake_cuda/driver_state.h>
#include <tutti/tests/fake_cuda/emulated_thread.h>

#include <span>

#ifdef __SANITIZE_THREAD__
extern "C" {
void AnnotateIgnoreSyncBegin(const char* file, int line);
void AnnotateIgnoreSyncEnd(const char* file, int line);
void AnnotateIgnoreWritesBegin(const char* file, int line);
void AnnotateIgnoreWritesEnd(const char* file, int line);
}
#endif

namespace tutti {

const void* cuda::kernel_address(Kernel kernel) {
  static constexpr std::array kernels{Kernel::simple, Kernel::low_latency, Kernel::probe,
                                      Kernel::round, Kernel::round_sync};
  return &kernels[static_cast<int>(kernel)];
}

const void* cuda::strided_copy_kernel_address() {
  static constexpr char kernel = 0;
  return &kernel;
}

namespace fake_cuda {
namespace {

using namespace cuda;

/// Runs `work`, which locks the driver's mutex, out of ThreadSanitizer's sight. That lock would
/// otherwise order the kernels of different GPUs, and hide a race between them.
void run_without_ordering(const std::function<void()>& work) {
#ifdef __SANITIZE_THREAD__
  for (const auto begin : {AnnotateIgnoreSyncBegin, AnnotateIgnoreWritesBegin}) begin("", 0);
  work();
  for (const auto end : {AnnotateIgnoreWritesEnd, AnnotateIgnoreSyncEnd}) end("", 0);
#else
  work();
#endif
}

/// Reports a violation for each pointer that a kernel on one GPU must not dereference.
class PointerChecker {
 public:
  explicit PointerChecker(int gpu) : gpu_(gpu) {}

  bool is_valid() const { return is_valid_; }

  bool check_local(const void* address, std::size_t bytes = 1) {
    return require(&DriverState::is_local, address, bytes);
  }
  bool check_reachable(const void* address, std::size_t bytes = 1) {
    return require(&DriverState::is_reachable, address, bytes);
  }

  /// Checks the address of each plan page of the launch's rank number `local_rank` (its
  /// blockIdx.y), and passes the page to `visit`. Stops at the first invalid address.
  void for_each_page(const DevicePlan& plan, int local_rank, int local_ranks,
                     const std::function<void(PlanPage&)>& visit) {
    for (std::int64_t index = local_rank;; index += local_ranks) {
      const std::byte* address = plan.pages + index * plan.page_bytes;
      if (!check_local(address, plan.page_bytes)) return;
      auto& page = *reinterpret_cast<PlanPage*>(const_cast<std::byte*>(address));
      visit(page);
      if (page.is_last) return;
    }
  }

  /// Checks the input or output buffer that `operand` is in. Accepts null, because an empty buffer
  /// may be null and is never accessed.
  void check_buffer(DeviceOperand operand, const Buffers& buffers) {
    const std::byte* address = operand.is(DeviceSpace::input) ? buffers.input : buffers.output;
    if (address != nullptr) check_reachable(address, 0);
  }

 private:
  bool require(bool (DriverState::*test)(int, const void*, std::size_t), const void* address,
               std::size_t bytes) {
    bool holds = false;
    run_without_ordering([&] { holds = (driver().*test)(gpu_, address, bytes); });
    if (!holds)
      driver().report_violation(
          "a kernel gets a pointer of another GPU or process, or a stale one");
    is_valid_ &= holds;
    return holds;
  }

  int gpu_;
  bool is_valid_ = true;
};

/// Returns the sources and targets of all operations in the page. The list may have duplicates.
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

bool validate_launch(int gpu, const Grid& grid, const KernelArgs& args) {
  PointerChecker checker(gpu);
  checker.check_reachable(args.errors.abort, sizeof(Word) + args.ranks * sizeof(RankStatus));
  checker.check_local(args.local_pools, grid.ranks * args.layout.bytes);
  if (!checker.check_local(static_cast<const void*>(args.pools), args.ranks * sizeof(std::byte*)))
    return false;
  for (const std::byte* pool : std::span(args.pools, args.ranks))
    if (pool != nullptr) checker.check_reachable(pool, args.layout.bytes);
  if (grid.workers * std::int64_t{sizeof(Mailbox)} > args.layout.ll_offset)
    driver().report_violation("a launch has more workers than mailboxes");

  const DevicePlan& plan = args.plans[static_cast<int>(args.memory)];
  if (args.layout.staging_offset + 2 * grid.workers * plan.set_bytes > args.layout.bytes)
    driver().report_violation("a launch needs more staging than the pool has");
  for (int local = 0; local < grid.ranks; ++local)
    checker.for_each_page(plan, local, grid.ranks, [&](PlanPage& page) {
      for (const DeviceOperand operand : operands_of(page))
        if (operand.is(DeviceSpace::slot))
          checker.check_reachable(args.pools[operand.rank]);
        else if (operand.rank == page.rank || !args.exchanges_buffers)
          checker.check_buffer(operand, args.buffers[operand.rank]);
      if (const auto fault = driver().settings.plan_fault) inject_plan_fault(page, *fault);
    });
  return checker.is_valid();
}

void run_workers(KernelThreadPool& thread_pool, int gpu, Grid grid, const KernelArgs& args) {
  if (!validate_launch(gpu, grid, args)) return;
  const Settings& settings = driver().settings;
  std::deque<EmulatedBlock> blocks;
  for (int index = 0; index < grid.workers * grid.ranks; ++index) {
    EmulatedBlock& block = blocks.emplace_back(settings);
    block.local_pools = {args.local_pools,
                         static_cast<std::size_t>(grid.ranks * args.layout.bytes)};
    block.gpu = gpu;
  }
  const int threads = settings.warps * EmulatedBlock::warp_size;
  thread_pool.run(grid.workers * grid.ranks * threads, [&](int number) {
    const int index = number / threads;
    if (gpu == 0 && settings.stalled_block == index) return;
    EmulatedThread thread(blocks[index], number % threads,
                          {index % grid.workers, grid.workers, index / grid.workers, grid.ranks});
    grid.is_low_latency ? LlWorker(args, thread).run() : SimpleWorker(args, thread).run();
  });

  // The kernel may choose among several plans at run time. So the operands are counted in the page
  // that it left in shared memory, which belongs to the chosen plan. A stalled block has no page.
  const PlanPage& page = blocks[0].shared.page;
  if (gpu != 0 || settings.stalled_block != 0)
    grid.direct_operands =
        static_cast<int>(std::ranges::count_if(operands_of(page), [&](auto operand) {
          return !operand.is(DeviceSpace::slot) && operand.rank != page.rank;
        }));
  const std::scoped_lock lock(driver().mutex);
  driver().last_grid = grid;
}

void run_probe_block(int gpu, const ProbeArgs& args) {
  if (!PointerChecker(gpu).check_local(static_cast<const void*>(args.pools)) ||
      driver().settings.drops_peer_writes)
    return;
  EmulatedBlock block(driver().settings);
  for (int index = 0; index < driver().settings.warps * EmulatedBlock::warp_size; ++index) {
    EmulatedThread thread(block, index, {});
    run_probe(args, thread);
  }
}

/// Runs the nccl backend's kernel. Its blocks do not wait for each other, but two run at a time, so
/// that ThreadSanitizer can find races between adjacent blocks.
void run_round_blocks(KernelThreadPool& thread_pool, int gpu, const Grid& grid,
                      const RoundArgs& args) {
  const Settings& settings = driver().settings;
  PointerChecker checker(gpu);
  checker.check_reachable(args.errors.abort);
  checker.check_local(args.counters, sizeof(RoundCounters));
  if (!checker.check_local(args.peers, sizeof(RoundPeer))) return;
  checker.for_each_page(args.plan, 0, 1, [&](const PlanPage& page) {
    for (const DeviceOperand operand : operands_of(page))
      if (operand.is(DeviceSpace::slot))
        checker.check_reachable(
            args.peers[operand.rank].staging() + operand.index * args.plan.slot_bytes,
            args.plan.slot_bytes);
      else
        checker.check_buffer(operand, args.buffers);
  });
  if (!checker.is_valid()) return;
  std::deque<EmulatedBlock> blocks;
  for (int index = 0; index < grid.workers; ++index) blocks.emplace_back(settings);
  const int threads = settings.warps * EmulatedBlock::warp_size;
  thread_pool.run(std::min(grid.workers, 2) * threads, [&](int number) {
    for (int worker = number / threads; worker < grid.workers; worker += 2) {
      EmulatedThread thread(blocks[worker], number % threads, {worker, grid.workers});
      run_round(args, thread);
    }
  });
  run_without_ordering([&] {
    const std::scoped_lock lock(driver().mutex);
    driver().last_grid = grid;
  });
}

void run_round_sync_block(KernelThreadPool& thread_pool, int gpu, const RoundSyncArgs& args) {
  PointerChecker checker(gpu);
  checker.check_reachable(args.errors.abort);
  for (int peer = 0; peer < max_ranks; ++peer)
    if ((args.signals[peer] || args.waits[peer] || peer == args.local_rank) &&
        checker.check_local(args.peers + peer, sizeof(RoundPeer)))
      checker.check_reachable(args.peers[peer].counters, sizeof(RoundCounters));
  if (!checker.is_valid()) return;
  EmulatedBlock block(driver().settings);
  block.gpu = gpu;
  block.local_pools = {reinterpret_cast<std::byte*>(args.peers[args.local_rank].counters),
                       sizeof(RoundCounters)};
  thread_pool.run(driver().settings.warps * EmulatedBlock::warp_size, [&](int number) {
    EmulatedThread thread(block, number, {});
    run_round_sync(args, thread);
  });
}

/// Like `run_round_blocks`, runs two blocks at a time.
void run_strided_copy_blocks(KernelThreadPool& thread_pool, int gpu, const Grid& grid,
                             const StridedCopyArgs& args) {
  PointerChecker checker(gpu);
  if (!checker.check_local(args.copies, args.count * sizeof(TiledCopy))) return;
  for (const TiledCopy& tiled : std::span(args.copies, args.count))
    for (const StridedMatrix& matrix : {tiled.copy.from, tiled.copy.to}) {
      const std::int64_t last = (tiled.copy.rows - 1) * matrix.row_stride +
                                (tiled.copy.columns - 1) * matrix.column_stride;
      if (matrix.data != nullptr)
        checker.check_reachable(matrix.data, (last + 1) * size_of(matrix.type));
    }
  if (!checker.is_valid()) return;
  const Settings& settings = driver().settings;
  std::array<EmulatedBlock, 2> blocks{EmulatedBlock(settings), EmulatedBlock(settings)};
  std::vector<TransposeBuffer> buffers(blocks.size());
  const int threads = settings.warps * EmulatedBlock::warp_size;
  thread_pool.run(std::min(grid.workers, 2) * threads, [&](int number) {
    const int slot = number / threads;
    for (int worker = slot; worker < grid.workers; worker += 2) {
      EmulatedThread thread(blocks[slot], number % threads, {worker, grid.workers});
      run_strided_copies(args, buffers[slot], thread);
    }
  });
}

}  // namespace

Stream::Work prepare_kernel(const void* address, Grid grid, const void* argument) {
  const int gpu = current_gpu();
  if (address == strided_copy_kernel_address())
    return
        [=, args = *static_cast<const StridedCopyArgs*>(argument)](KernelThreadPool& thread_pool) {
          run_strided_copy_blocks(thread_pool, gpu, grid, args);
        };
  const Kernel kernel = *static_cast<const Kernel*>(address);
  if (kernel == Kernel::probe)
    return [=, args = *static_cast<const ProbeArgs*>(argument)](KernelThreadPool&) {
      run_probe_block(gpu, args);
    };
  if (kernel == Kernel::round)
    return [=, args = *static_cast<const RoundArgs*>(argument)](KernelThreadPool& thread_pool) {
      run_round_blocks(thread_pool, gpu, grid, args);
    };
  if (kernel == Kernel::round_sync)
    return [=, args = *static_cast<const RoundSyncArgs*>(argument)](KernelThreadPool& thread_pool) {
      run_round_sync_block(thread_pool, gpu, args);
    };
  grid.is_low_latency = kernel == Kernel::low_latency;
  return [=, args = *static_cast<const KernelArgs*>(argument)](KernelThreadPool& thread_pool) {
    run_workers(thread_pool, gpu, grid, args);
  };
}

}  // namespace fake_cuda
}  // namespace tutti
