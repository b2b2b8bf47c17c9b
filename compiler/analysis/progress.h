// Runs a schedule with no data, to see how far it gets. Every wait is on one block, so the outcome
// is the same whichever block runs first.
#pragma once

#include <tutti/compiler/analysis/step_graph.h>

#include <climits>
#include <vector>

namespace tutti {

struct Fifos {
  int depth = 2;                 ///< In messages.
  int message_chunks = INT_MAX;  ///< A step with more moves as several messages.
};

constexpr int fifo_depth(Protocol protocol) { return protocol == Protocol::simple ? 2 : 8; }

/// Why a block stands still, if it does. A fused step may lack both a message and a slot.
struct Stall {
  int node = none;
  bool on_dependency = false;
  bool on_message = false;
  bool on_slot = false;
};

struct Progress {
  std::vector<int> order;     ///< The steps that finished, each after all that it needs.
  std::vector<Stall> stalls;  ///< By block. Empty when all finished.

  bool hangs() const { return !stalls.empty(); }
};

Progress make_progress(const StepGraph& step_graph, Fifos fifos);

}  // namespace tutti
