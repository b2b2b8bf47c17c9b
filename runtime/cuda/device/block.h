// BlockPolicy, the interface to a thread block that the kernels are written against. kernels.cu
// implements the policy on a GPU. The tests implement it with one host thread per CUDA thread, and
// run the same kernel source under ThreadSanitizer.
//
// The kernels follow these memory-ordering rules:
// - To publish data: the data stores, a block barrier, and then one thread's release store.
// - To consume data: one thread's acquire load, a block barrier, and then the data loads.
// - Every atomic access has system scope, and none is a read-modify-write.
// - A thread waits by polling its own GPU's memory, never a peer's.
#pragma once

#include <tutti/runtime/cuda/device/kernel_args.h>
#include <tutti/runtime/cuda/device/pack.h>

#include <concepts>

namespace tutti::cuda {

/// Per-block `__shared__` state.
struct BlockSharedMem {
  using Addresses = std::array<std::byte*, max_operands>;

  PlanPage page;
  WorkerCounters counters;  ///< The values at the start of this launch.
  std::array<std::byte*, max_ranks> pools;
  std::array<Buffers, max_ranks> buffers;
  std::array<MemoryKind, max_ranks> memory_kinds;
  /// Indexed by peer: the last value loaded from Mailbox::ll_credits. Only one thread accesses each
  /// element.
  std::array<Word, max_ranks> ll_credits;
  /// The operand addresses and the element range of each operation of the page, in this iteration.
  std::array<Addresses, PlanPage::max_ops> addresses;
  std::array<ElementRange, PlanPage::max_ops> ranges;
  /// Indexed by warp. While a warp processes one row of a strided (non-contiguous) operation, this
  /// holds the address of that row in each operand.
  std::array<Addresses, max_threads / min_threads> row_addresses;
};

template <class Block>
concept BlockPolicy = requires(Block block, Word word, LlPacket packet, Vector vector) {
  { block.thread_idx() } -> std::same_as<int>;
  { block.block_dim() } -> std::same_as<int>;
  { Block::warp_size } -> std::convertible_to<int>;
  // blockIdx.x, gridDim.x, blockIdx.y and gridDim.y.
  { block.worker() } -> std::same_as<int>;
  { block.workers() } -> std::same_as<int>;
  { block.local_rank() } -> std::same_as<int>;
  { block.local_ranks() } -> std::same_as<int>;
  { block.shared() } -> std::same_as<BlockSharedMem&>;

  block.sync_threads();
  { block.sync_threads_and(true) } -> std::same_as<bool>;
  block.sync_warp();

  { block.load_acquire(word) } -> std::same_as<Word>;
  block.store_release(word, word);
  { block.load_relaxed(word) } -> std::same_as<Word>;
  block.store_relaxed(word, word);
  // Each of a packet's two words is a separate relaxed access.
  { block.load_packet(packet) } -> std::same_as<LlPacket>;
  block.store_packet(packet, packet);
  // The packet accesses of the entry barrier (see simple_kernel.h). The load has acquire order. The
  // store needs no fence on a GPU: it publishes only writes from before the kernel launch, and the
  // launch has already made those visible.
  { block.load_entry(packet) } -> std::same_as<LlPacket>;
  block.store_entry(packet, packet);
  // Plain accesses to global memory that bypass the L1 cache.
  { block.load_vector(vector) } -> std::same_as<Vector>;
  block.store_vector(vector, vector);

  // The number of low bits in an LL flag that count iterations (see ll_kernel.h).
  { Block::sequence_bits } -> std::convertible_to<int>;
  { block.nanoseconds() } -> std::same_as<std::uint64_t>;
  // Called after each failed poll.
  block.relax();
  // The number of failed polls between two checks of the clock and the abort words.
  { Block::polls_per_check } -> std::convertible_to<unsigned>;
};

}  // namespace tutti::cuda
