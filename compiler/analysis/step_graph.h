// The step graph is a schedule with its references resolved. Each step is a node, which links to
// the step that it waits for and to the matching steps of its incoming and outgoing messages. In a
// StepGraph, every send has a receive with the same count, and every dependency has a signal.
#pragma once

#include <tutti/compiler/schedule/schedule.h>
#include <tutti/dsl/api.h>
#include <tutti/dsl/error.h>
#include <tutti/dsl/support/index.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace tutti {

/// Receives each structural error that an analysis finds. An empty handler ignores the errors.
using DiagnosticHandler = std::function<void(Diagnostic)>;

/// Blocks are numbered by rank and then by id. Nodes, one per step, are numbered by block and then
/// by position. The graph points into the Schedule, which must outlive it.
struct TUTTI_PRIVATE_API StepGraph {
  struct Block {
    const ThreadBlock* source = nullptr;
    int rank = 0;
    int first = 0;  ///< The block's steps are the nodes [first, end).
    int end = 0;
    int consumer = none;  ///< The block that receives this block's messages, or `none`.
    int producer = none;  ///< The block that sends messages to this block, or `none`.
  };

  struct Node {
    const Step* step = nullptr;
    int block = 0;
    int after = none;     ///< The node whose signal this step waits for, or `none`.
    int sender = none;    ///< The node that sends this step's incoming message, or `none`.
    int receiver = none;  ///< The node that receives this step's outgoing message, or `none`.
    /// The `s` step that starts this step's relay chain, or the step itself if it is in no chain. A
    /// relay chain is a send, the fused steps that forward its data, and the final receive.
    int chain_head = none;
  };

  std::string file;               ///< The path of the schedule, for diagnostics.
  std::vector<const Gpu*> gpus;   ///< Indexed by rank.
  std::vector<int> first_blocks;  ///< Indexed by rank. A last entry holds the number of blocks.
  std::vector<Block> blocks;
  std::vector<Node> nodes;

  const Step& step(int node) const { return *nodes[node].step; }
  const Block& block_of(int node) const { return blocks[nodes[node].block]; }
  /// Returns the index of the step within its thread block.
  int position(int node) const { return node - block_of(node).first; }
  /// Returns the preceding step of the same thread block, or `none`.
  int previous(int node) const { return position(node) > 0 ? node - 1 : none; }

  /// Returns a description such as "rank 0, block 1, step 3 (r -> output[2])".
  std::string describe(int node) const;
};

/// Builds the step graph. Calls `on_error` and returns nullopt if the schedule's ranks, peers,
/// channels, dependencies or messages are inconsistent, if a size or a count is out of range, or if
/// the schedule exceeds tutti's limits on ranks, steps or moved chunks.
TUTTI_PRIVATE_API std::optional<StepGraph> build_step_graph(const Schedule& schedule,
                                                            const DiagnosticHandler& on_error = {});

}  // namespace tutti
