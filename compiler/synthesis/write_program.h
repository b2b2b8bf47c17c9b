// Turns a tree algorithm into a DSL program, which is then checked, compiled and verified like a
// user's program.
#pragma once

#include <tutti/compiler/synthesis/tree_algorithm.h>
#include <tutti/dsl/program.h>

#include <climits>

namespace tutti::synthesis {

/// How an algorithm's transfers are split, spread over channels, and merged.
struct ChannelAssignment {
  /// Each chunk is split into this many sub-chunks, which are pipelined through its tree.
  int sub_chunks = 1;
  /// A pair of ranks gets its number of transfers divided by this value as channels, rounded up and
  /// at most 32. A fast link needs several channels, because one thread block cannot saturate it.
  int transfers_per_channel = INT_MAX;
  /// Whether adjacent chunks between the same two ranks in the same wave (see Edge::wave) share one
  /// step.
  bool merge_adjacent = false;

  auto operator<=>(const ChannelAssignment&) const = default;
};

/// Returns the program. `config.chunks` is ignored: a part has the algorithm's chunks times the
/// assignment's sub-chunks.
Program write_program(CollectiveKind kind, CollectiveConfig config, const TreeAlgorithm& algorithm,
                      const ChannelAssignment& assignment);

}  // namespace tutti::synthesis
