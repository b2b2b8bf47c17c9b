#include <tutti/compiler/analysis/dry_run.h>

#include <algorithm>
#include <deque>
#include <utility>

namespace tutti {
namespace {

/// A worklist simulation. Each runnable block advances until it must wait, and is queued again when
/// the block that it waits for makes progress.
class DryRunner {
 public:
  DryRunner(const StepGraph& step_graph, FifoConfig fifos)
      : step_graph_(step_graph), fifos_(fifos), first_waiter_(step_graph.nodes.size(), none) {
    result_.order.reserve(step_graph.nodes.size());
    for (const StepGraph::Block& block : step_graph.blocks)
      states_.push_back({.node = block.first});
    for (int block = 0; block < length(states_); ++block) wake(block);
  }

  DryRunResult run() && {
    for (; !runnable_.empty(); runnable_.pop_front()) {
      const int block = runnable_.front();
      states_[block].runnable = false;
      while (states_[block].node < step_graph_.blocks[block].end && advance(block)) {
      }
    }
    if (result_.order.size() < step_graph_.nodes.size())
      for (int block = 0; block < length(states_); ++block) result_.stalls.push_back(stall(block));
    return std::move(result_);
  }

 private:
  struct BlockState {
    int node = 0;            // The current step.
    int messages_done = 0;   // Messages that the current step has moved.
    int queued = 0;          // Messages in the block's incoming FIFO.
    int next_waiter = none;  // The next block that waits for the same signal.
    bool awaits_signal = false;
    bool runnable = false;
  };

  void wake(int block) {
    BlockState& state = states_[block];
    if (!state.awaits_signal && !std::exchange(state.runnable, true)) runnable_.push_back(block);
  }

  bool finished(int node) const { return states_[step_graph_.nodes[node].block].node > node; }

  /// Advances the block's current step as far as possible. Returns true if the step finished.
  bool advance(int block) {
    BlockState& state = states_[block];
    const StepGraph::Node& node = step_graph_.nodes[state.node];
    if (node.after != none && !finished(node.after)) {
      state.awaits_signal = true;
      state.next_waiter = std::exchange(first_waiter_[node.after], block);
      return false;
    }
    if ((node.sender != none || node.receiver != none) && !move_messages(block)) return false;

    for (int waiter = first_waiter_[state.node]; waiter != none;
         waiter = states_[waiter].next_waiter) {
      states_[waiter].awaits_signal = false;
      wake(waiter);
    }
    result_.order.push_back(state.node++);
    state.messages_done = 0;
    return true;
  }

  /// Moves as many of the current step's messages as the FIFOs allow. Returns true if none remain.
  bool move_messages(int block) {
    BlockState& state = states_[block];
    const StepGraph::Node& node = step_graph_.nodes[state.node];
    const int producer = node.sender == none ? none : step_graph_.blocks[block].producer;
    const int consumer = node.receiver == none ? none : step_graph_.blocks[block].consumer;
    const int remaining = (node.step->count - 1) / fifos_.message_chunks + 1 - state.messages_done;
    int moved = remaining;
    if (producer != none) moved = std::min(moved, state.queued);
    if (consumer != none) moved = std::min(moved, fifos_.depth - states_[consumer].queued);
    if (moved == 0) return false;

    state.messages_done += moved;
    if (producer != none) {
      state.queued -= moved;
      wake(producer);
    }
    if (consumer != none) {
      states_[consumer].queued += moved;
      wake(consumer);
    }
    return moved == remaining;
  }

  BlockStall stall(int block) const {
    const BlockState& state = states_[block];
    if (state.node == step_graph_.blocks[block].end) return {};
    if (state.awaits_signal) return {.node = state.node, .on_dependency = true};
    const StepGraph::Node& node = step_graph_.nodes[state.node];
    return {.node = state.node,
            .on_message = node.sender != none && state.queued == 0,
            .on_slot = node.receiver != none &&
                       states_[step_graph_.blocks[block].consumer].queued == fifos_.depth};
  }

  const StepGraph& step_graph_;
  FifoConfig fifos_;
  std::vector<BlockState> states_;  // Indexed by block.
  // Indexed by node: the head of a linked list of the blocks that wait for the node's signal.
  std::vector<int> first_waiter_;
  std::deque<int> runnable_;
  DryRunResult result_;
};

}  // namespace

DryRunResult dry_run(const StepGraph& step_graph, FifoConfig fifos) {
  return DryRunner(step_graph, fifos).run();
}

}  // namespace tutti
