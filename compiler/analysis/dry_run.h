// A dry run executes a schedule without data, to find whether it deadlocks and in what order its
// steps can run. Every wait is for one specific block, so the set of steps that finish does not
// depend on which block runs first.
#pragma once

#include <tutti/compiler/analysis/step_graph.h>

#include <climits>
#include <vector>

namespace tutti {

/// The capacity of each connection's FIFO.
struct FifoConfig {
  int depth = 2;                 ///< The number of slots. A slot holds one message.
  int message_chunks = INT_MAX;  ///< Chunks per message. A larger step takes several messages.
};

/// Returns the number of FIFO slots that the MSCCL runtimes have under `protocol`.
constexpr int fifo_depth(Protocol protocol) { return protocol == Protocol::simple ? 2 : 8; }

/// What a thread block is waiting for when the run stops. A fused step can wait for both an
/// incoming message and a free outgoing slot.
struct BlockStall {
  int node = none;  ///< The blocked step, or `none` if the block has finished.
  bool on_dependency = false;
  bool on_message = false;
  bool on_slot = false;
};

/// The outcome of a dry run. Steps are given as StepGraph nodes. In a topological order, each step
/// comes after the previous step of its block, the step that it waits for, and the step that sends
/// its message.
struct DryRunResult {
  std::vector<int> order;          ///< The steps that finished, in a topological order.
  std::vector<BlockStall> stalls;  ///< Indexed by block. Empty if every block finished.

  bool hangs() const { return !stalls.empty(); }
};

/// Runs the steps until every block has finished or is blocked.
DryRunResult dry_run(const StepGraph& step_graph, FifoConfig fifos);

}  // namespace tutti
