// The kernels are written against this policy. kernel.cu gives them a GPU's thread block. The tests
// give them a thread for each lane, and run the same source under ThreadSanitizer.
//
// Publishing is: data stores, barrier, one lane's release. Consuming is: one lane's acquire,
// barrier, data loads. Credits go likewise. Whoever polls a word has it in local memory.
#pragma once

#include <tutti/runtime/cuda/launch.h>
#include <tutti/runtime/pass.h>

#include <concepts>

namespace tutti::cuda {

/// A block's fast memory. What all its lanes would have alike stands here, and spares their
/// registers.
struct Desk {
  Station station;  ///< An acquire empties the first-level cache, so it would be fetched anew.
  Flow flow;        ///< Of the step at hand.
};

template <class Block>
concept BlockPolicy = requires(Block block, Word word, Line line) {
  { block.index() } -> std::same_as<int>;
  { block.lane() } -> std::same_as<int>;
  { block.lanes() } -> std::same_as<int>;
  // A barrier: all lanes meet, see each other's writes, and learn whether all passed true.
  { block.all(true) } -> std::same_as<bool>;
  { block.desk() } -> std::same_as<Desk&>;
  { block.load_acquire(word, Scope::gpu) } -> std::same_as<Word>;
  block.store_release(word, word, Scope::gpu);
  // These four have the system's scope and no order. The words of a line may arrive apart.
  { block.load_relaxed(word) } -> std::same_as<Word>;
  block.store_relaxed(word, word);
  { block.load_line(line) } -> std::same_as<Line>;
  block.store_line(line, line);
  // LL's flags wrap at this many bits: 32, or fewer so that a test sees them wrap.
  { Block::flag_bits } -> std::convertible_to<int>;
  { block.nanoseconds() } -> std::same_as<std::uint64_t>;
  // Called in every spin.
  block.relax();
  // How seldom a spinning lane looks at the clock and the alarm.
  { Block::spins_per_check } -> std::convertible_to<unsigned>;
};

}  // namespace tutti::cuda
