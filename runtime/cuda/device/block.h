// The policy that the kernels are written against. kernels.cu implements it with a GPU's
// thread block. The tests implement it with a host thread for each CUDA thread, and run the same
// source under ThreadSanitizer.
//
// To publish data: data stores, barrier, one thread's release store. To consume it: one thread's
// acquire load, barrier, data loads. Every atomic access has the system's scope, a thread polls
// only its own GPU's memory, and nothing is a read-modify-write.
#pragma once

#include <tutti/runtime/cuda/device/kernel_args.h>
#include <tutti/runtime/cuda/device/pack.h>

#include <concepts>

namespace tutti::cuda {

/// Per-block `__shared__` state.
struct BlockSharedMem {
  using Addresses = std::array<std::byte*, max_operands>;

  PlanPage page;
  WorkerCounters counters;  ///< As they were at the launch.
  std::array<std::byte*, max_ranks> pools;
  std::array<Buffers, max_ranks> buffers;
  std::array<MemoryKind, max_ranks> memory_kinds;
  std::array<Word, max_ranks> ll_credits;  ///< As last loaded. Entry p belongs to one thread.
  /// For each operation of the page, in this iteration.
  std::array<Addresses, PlanPage::max_ops> addresses;
  std::array<ElementRange, PlanPage::max_ops> ranges;
  /// For each warp, while it works on one row of a strided operation.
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
  // Each word of a packet is a relaxed access of its own.
  { block.load_packet(packet) } -> std::same_as<LlPacket>;
  block.store_packet(packet, packet);
  // For the entry barrier. The load has acquire order. The store publishes only what came before
  // the launch, which the launch has already made visible, so on a GPU it needs no fence.
  { block.load_entry(packet) } -> std::same_as<LlPacket>;
  block.store_entry(packet, packet);
  // Plain accesses to global memory that bypass the L1 cache.
  { block.load_vector(vector) } -> std::same_as<Vector>;
  block.store_vector(vector, vector);

  // The bits of an LL flag that count iterations.
  { Block::sequence_bits } -> std::convertible_to<int>;
  { block.nanoseconds() } -> std::same_as<std::uint64_t>;
  // Called after each failed poll.
  block.relax();
  // A thread reads the clock and the abort word once in so many failed polls.
  { Block::polls_per_check } -> std::convertible_to<unsigned>;
};

}  // namespace tutti::cuda
