#include <tutti/compiler/analysis/progress.h>

#include <algorithm>
#include <deque>
#include <utility>

namespace tutti {
namespace {

class Simulation {
 public:
  Simulation(const StepGraph& step_graph, Fifos fifos)
      : step_graph_(step_graph), fifos_(fifos), first_waiter_(step_graph.nodes.size(), none) {
    progress_.order.reserve(step_graph.nodes.size());
    for (const StepGraph::Block& block : step_graph.blocks)
      states_.push_back({.node = block.first});
    for (int block = 0; block < length(states_); ++block) wake(block);
  }

  Progress run() && {
    for (; !runnable_.empty(); runnable_.pop_front()) {
      const int block = runnable_.front();
      states_[block].runnable = false;
      while (states_[block].node < step_graph_.blocks[block].end && advance(block)) {
      }
    }
    if (progress_.order.size() < step_graph_.nodes.size())
      for (int block = 0; block < length(states_); ++block)
        progress_.stalls.push_back(stall(block));
    return std::move(progress_);
  }

 private:
  struct State {
    int node = 0;
    int messages_done = 0;  // of that step
    int inbox = 0;          // messages in the FIFO that it receives from
    int next_waiter = none;
    bool awaits_signal = false;
    bool runnable = false;
  };

  void wake(int block) {
    State& state = states_[block];
    if (!state.awaits_signal && !std::exchange(state.runnable, true)) runnable_.push_back(block);
  }

  bool finished(int node) const { return states_[step_graph_.nodes[node].block].node > node; }

  /// Takes the block's step as far as it will go, and says whether that is to its end.
  bool advance(int block) {
    State& state = states_[block];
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
    progress_.order.push_back(state.node++);
    state.messages_done = 0;
    return true;
  }

  bool move_messages(int block) {
    State& state = states_[block];
    const StepGraph::Node& node = step_graph_.nodes[state.node];
    const int producer = node.sender == none ? none : step_graph_.blocks[block].producer;
    const int consumer = node.receiver == none ? none : step_graph_.blocks[block].consumer;
    const int left = (node.step->count - 1) / fifos_.message_chunks + 1 - state.messages_done;
    int moved = left;
    if (producer != none) moved = std::min(moved, state.inbox);
    if (consumer != none) moved = std::min(moved, fifos_.depth - states_[consumer].inbox);
    if (moved == 0) return false;

    state.messages_done += moved;
    if (producer != none) {
      state.inbox -= moved;
      wake(producer);
    }
    if (consumer != none) {
      states_[consumer].inbox += moved;
      wake(consumer);
    }
    return moved == left;
  }

  Stall stall(int block) const {
    const State& state = states_[block];
    if (state.node == step_graph_.blocks[block].end) return {};
    if (state.awaits_signal) return {.node = state.node, .on_dependency = true};
    const StepGraph::Node& node = step_graph_.nodes[state.node];
    return {.node = state.node,
            .on_message = node.sender != none && state.inbox == 0,
            .on_slot = node.receiver != none &&
                       states_[step_graph_.blocks[block].consumer].inbox == fifos_.depth};
  }

  const StepGraph& step_graph_;
  Fifos fifos_;
  std::vector<State> states_;
  std::vector<int> first_waiter_;  // by step: a list of the blocks that wait for its signal
  std::deque<int> runnable_;
  Progress progress_;
};

}  // namespace

Progress make_progress(const StepGraph& step_graph, Fifos fifos) {
  return Simulation(step_graph, fifos).run();
}

}  // namespace tutti
