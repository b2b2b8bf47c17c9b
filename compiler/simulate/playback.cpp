// When an action starts, its end is known. So a block runs ahead through all that needs no link,
// and only sends wait in the queue of events for their turn.
#include <tutti/compiler/analysis/progress.h>
#include <tutti/compiler/schedule/targets.h>
#include <tutti/compiler/simulate/playback.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <queue>
#include <utility>

namespace tutti {
namespace {

/// When something becomes possible, and the action that makes it so.
struct Moment {
  double time = 0;
  int cause = none;

  void await(const Moment& other) {
    if (other.time > time) *this = other;
  }
};

class Player {
 public:
  Player(const Course& course, const Passes& passes, int count, Keep keep)
      : course_(course),
        step_graph_(*course.step_graph),
        passes_(passes),
        count_(count),
        keep_(keep),
        depth_(fifo_depth(course.protocol)),
        slots_(step_graph_.blocks.size() * depth_),
        signals_of_(step_graph_.nodes.size(), none),
        links_free_(course.links.size()) {
    playback_.time = costs_of(course.protocol).launch;
    for (const StepGraph::Block& block : step_graph_.blocks)
      states_.push_back({.ready = {playback_.time},
                         .step = block.first,
                         .pass = block.first == block.end ? count : 0});
    for (const StepGraph::Node& node : step_graph_.nodes)
      if (node.after != none && signals_of_[node.after] == none) {
        signals_of_[node.after] = length(first_waiters_);
        first_waiters_.push_back(none);
      }
    signals_.resize(first_waiters_.size() * count);
  }

  Playback play() && {
    for (int block = length(states_) - 1; block >= 0; --block) awake_.push_back(block);
    for (run_ahead(); !sends_.empty(); run_ahead()) {
      const int block = sends_.top().second;
      sends_.pop();
      act(block);
      awake_.push_back(block);
    }
    playback_.hangs =
        std::ranges::any_of(states_, [&](const State& state) { return state.pass < count_; });
    return std::move(playback_);
  }

 private:
  enum class Wait : std::uint8_t { nothing, signal, message, slot };

  struct State {
    Moment ready;
    int step = 0;
    int pass = 0;
    int chunks_done = 0;  // of that step
    int sent = 0;         // messages, over all passes
    int received = 0;
    int next_waiter = none;
    Wait wait = Wait::nothing;
  };

  /// The slot of a block's outgoing FIFO: when its message arrives, and then when it is free again.
  Moment& slot(int sender, int message) { return slots_[sender * depth_ + message % depth_]; }

  Moment& signal(int step, int pass) { return signals_[signals_of_[step] * count_ + pass]; }

  void run_ahead() {
    while (!awake_.empty()) {
      const int block = awake_.back();
      awake_.pop_back();
      State& state = states_[block];
      while (state.pass < count_) {
        state.wait = find_wait(block);
        if (state.wait != Wait::nothing) break;
        if (step_graph_.nodes[state.step].receiver != none) {
          sends_.emplace(state.ready.time, block);
          break;
        }
        act(block);
      }
    }
  }

  /// Puts off the block's next action until all that it needs, as far as that is known.
  Wait find_wait(int block) {
    State& state = states_[block];
    const StepGraph::Node& node = step_graph_.nodes[state.step];
    if (node.after != none) {
      const State& other = states_[step_graph_.nodes[node.after].block];
      if (std::pair(other.pass, other.step) <= std::pair(state.pass, node.after)) {
        state.next_waiter = std::exchange(first_waiters_[signals_of_[node.after]], block);
        return Wait::signal;
      }
      state.ready.await(signal(node.after, state.pass));
    }
    if (node.sender != none) {
      const int producer = step_graph_.blocks[block].producer;
      if (state.received == states_[producer].sent) return Wait::message;
      state.ready.await(slot(producer, state.received));
    }
    if (node.receiver != none) {
      if (state.sent - states_[step_graph_.blocks[block].consumer].received == depth_)
        return Wait::slot;
      state.ready.await(slot(block, state.sent));
    }
    return Wait::nothing;
  }

  void wake(int block, Wait wait) {
    if (states_[block].wait != wait) return;
    states_[block].wait = Wait::nothing;
    awake_.push_back(block);
  }

  void act(int block) {
    State& state = states_[block];
    const StepGraph::Node& node = step_graph_.nodes[state.step];
    const int count = node.step->type == StepType::nop ? 1 : node.step->count;
    const int chunks = std::min(count - state.chunks_done, passes_.message_chunks);
    spend_time(block, passes_.bytes * course_.shares[state.step] * chunks / count);

    if (node.sender != none) {
      slot(step_graph_.blocks[block].producer, state.received++) = state.ready;
      wake(step_graph_.blocks[block].producer, Wait::slot);
    }
    if (node.receiver != none) {
      slot(block, state.sent++) = {state.ready.time + course_.blocks[block].hop, state.ready.cause};
      wake(step_graph_.blocks[block].consumer, Wait::message);
    }
    state.chunks_done += chunks;
    if (state.chunks_done == count) finish_step(block);
  }

  void spend_time(int block, double bytes) {
    State& state = states_[block];
    const double start = state.ready.time;
    const double alone = start + microseconds(bytes, course_.blocks[block].bandwidth);
    double end = alone;
    if (step_graph_.nodes[state.step].receiver != none)
      for (const Course::Leg& leg : course_.blocks[block].route) {
        double& free = links_free_[leg.link];
        free = std::max(free, start) + microseconds(bytes, leg.bandwidth);
        end = std::max(end, free);
      }
    if (keep_ == Keep::actions)
      playback_.actions.push_back(
          {state.step, state.pass, start, end, state.ready.cause, end > alone});
    state.ready = {end, length(playback_.actions) - 1};
    playback_.time = std::max(playback_.time, end);
  }

  void finish_step(int block) {
    State& state = states_[block];
    if (signals_of_[state.step] != none) {
      signal(state.step, state.pass) = state.ready;
      for (int waiter = std::exchange(first_waiters_[signals_of_[state.step]], none);
           waiter != none; waiter = states_[waiter].next_waiter)
        wake(waiter, Wait::signal);
    }
    state.chunks_done = 0;
    if (++state.step < step_graph_.blocks[block].end) return;
    state.step = step_graph_.blocks[block].first;
    ++state.pass;
  }

  using Send = std::pair<double, int>;  // when it starts, and its block

  const Course& course_;
  const StepGraph& step_graph_;
  Passes passes_;
  int count_;
  Keep keep_;
  int depth_;
  std::vector<State> states_;
  std::vector<Moment> slots_;
  std::vector<int> signals_of_;     // by step: its number among those that are waited for
  std::vector<int> first_waiters_;  // by that number: a list of blocks
  std::vector<Moment> signals_;     // by that number, and by pass
  std::vector<double> links_free_;
  std::vector<int> awake_;
  std::priority_queue<Send, std::vector<Send>, std::greater<>> sends_;
  Playback playback_;
};

}  // namespace

Passes::Passes(const Course& course, std::int64_t buffer_bytes) {
  // A chunk that just fills a message must not be rounded into a second one.
  constexpr double rounding = 1 - 1e-14;
  const double messages = static_cast<double>(buffer_bytes) * course.largest_chunk /
                          static_cast<double>(course.message_bytes) * rounding;
  count = std::max<std::int64_t>(std::llround(std::ceil(messages)), 1);
  bytes = static_cast<double>(buffer_bytes) / static_cast<double>(count);
  message_chunks = messages * max_message_chunks <= 1 ? max_message_chunks
                                                      : std::max(static_cast<int>(1 / messages), 1);
}

Playback play(const Course& course, const Passes& passes, int count, Keep keep) {
  return Player(course, passes, count, keep).play();
}

}  // namespace tutti
