// A schedule with its names resolved: each step knows the step that it waits for, and the steps at
// the far ends of its messages.
#pragma once

#include <tutti/compiler/schedule/schedule.h>
#include <tutti/dsl/error.h>
#include <tutti/dsl/support/index.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace tutti {

/// Receives each structural error that an analysis finds. It may be empty, to ignore them.
using DiagnosticHandler = std::function<void(Diagnostic)>;

/// Blocks are numbered rank after rank, and steps block after block. It points into the Schedule.
struct StepGraph {
  struct Block {
    const ThreadBlock* source = nullptr;
    int rank = 0;
    int first = 0;  ///< Its steps.
    int end = 0;
    int consumer = none;  ///< The block that receives what it sends.
    int producer = none;  ///< The block that sends what it receives.
  };

  struct Node {
    const Step* step = nullptr;
    int block = 0;
    int after = none;  ///< The step whose signal it waits for.
    int sender = none;
    int receiver = none;
    int stream = none;  ///< The `s` that its message started with, or else the step itself.
  };

  std::string file;               ///< The path of the schedule, for diagnostics.
  std::vector<const Gpu*> gpus;   ///< By rank.
  std::vector<int> first_blocks;  ///< By rank, and then the number of blocks.
  std::vector<Block> blocks;
  std::vector<Node> nodes;

  const Step& step(int node) const { return *nodes[node].step; }
  const Block& block_of(int node) const { return blocks[nodes[node].block]; }
  int position(int node) const { return node - block_of(node).first; }
  int previous(int node) const { return position(node) > 0 ? node - 1 : none; }

  /// "rank 0, block 1, step 3 (r -> output[2])".
  std::string describe(int node) const;
};

/// Gives nothing, and calls `on_error`, where ranks, peers, channels, dependencies or messages
/// do not fit together.
std::optional<StepGraph> build_step_graph(const Schedule& schedule,
                                          const DiagnosticHandler& on_error = {});

}  // namespace tutti
