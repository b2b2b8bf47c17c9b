// Plays the program in rounds. In a round each connection carries at most one message:
//
//   1. Single chunks that were held back in the last round are received and relayed. Their FIFOs
//      may still hold one chunk, which leaves room for one. So a fused ring keeps all links busy.
//   2. Local tasks run. All FIFOs that step 1 did not use are now empty.
//   3. Each free connection takes its first ready transfer. What fits the FIFO waits there. What
//      does not is received at once, and streams on through relays that visit no rank twice.
//   4. What waits in a FIFO is received, unless it is a single chunk whose relay is ready.
#include <tutti/compiler/passes/order.h>

#include <algorithm>
#include <functional>
#include <span>
#include <utility>

namespace tutti {
namespace {

class Rounds {
 public:
  explicit Rounds(InstructionGraph& graph)
      : graph_(graph),
        successors_(graph.predecessors.transposed()),
        states_(graph.tasks.size()),
        outboxes_(graph.blocks.size()),
        ready_(graph.tasks.size()),
        last_stream_(graph.source.collective.ranks(), none) {
    ordered_.reserve(graph.instructions.size());
    for (int task = 0; task < length(states_); ++task) ++outbox_of(task).size;
    for (int first = 0; Outbox & outbox : outboxes_) {
      outbox.first = first;
      first += std::exchange(outbox.size, 0);
    }
    for (int task = 0; task < length(states_); ++task) {
      states_[task].unfinished = length(graph.predecessors[task]);
      if (states_[task].unfinished == 0) make_ready(task);
      const int forwarded = graph.tasks[task].forwards;
      if (forwarded != none && states_[forwarded].relay == none &&
          receive_of(forwarded).block == send_of(task).block)
        states_[forwarded].relay = task;
    }
  }

  std::vector<Instruction> play() && {
    for (; !held_.empty() || !ready_locals_.empty() || !busy_blocks_.empty(); ++round_) {
      relay_held_chunks();
      run_local_tasks();
      start_transfers();
      finish_transfers();
    }
    return std::move(ordered_);
  }

 private:
  struct State {
    int unfinished = 0;  // predecessors
    int relay = none;    // a task that forwards this one from the block that receives it
    bool started = false;
  };

  /// A block sends on one connection, so it stands for it.
  struct Outbox {
    int first = 0;  // its ready transfers are a heap in `ready_`, from here
    int size = 0;
    int last_round = none;
  };

  const Instruction& send_of(int task) const {
    return graph_.instructions[graph_.tasks[task].first];
  }
  const Instruction& receive_of(int task) const {
    return graph_.instructions[graph_.tasks[task].last];
  }
  Outbox& outbox_of(int task) { return outboxes_[send_of(task).block]; }
  std::span<int> heap_of(const Outbox& outbox) {
    return std::span(ready_).subspan(outbox.first, outbox.size);
  }

  void make_ready(int task) {
    if (states_[task].started) return;
    if (!sends(send_of(task).type)) return ready_locals_.push_back(task);
    Outbox& outbox = outbox_of(task);
    if (outbox.size == 0) busy_blocks_.push_back(send_of(task).block);
    ready_[outbox.first + outbox.size++] = task;
    std::ranges::push_heap(heap_of(outbox), std::greater());
  }

  void release_successors(int task) {
    for (const int successor : successors_[task])
      if (--states_[successor].unfinished == 0) make_ready(successor);
  }

  void send(int task, bool relays) {
    ordered_.emplace_back(send_of(task)).relays = relays;
    states_[task].started = true;
    outbox_of(task).last_round = round_;
    started_.push_back(task);
  }

  void receive(int task) { ordered_.push_back(receive_of(task)); }

  void relay_held_chunks() {
    for (const int task : held_) {
      receive(task);
      send(states_[task].relay, /*relays=*/true);
      buffered_.push_back(states_[task].relay);
    }
    held_.clear();
  }

  void run_local_tasks() {
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows
    for (std::size_t i = 0; i < ready_locals_.size(); ++i) {
      ordered_.push_back(send_of(ready_locals_[i]));
      release_successors(ready_locals_[i]);
    }
    ready_locals_.clear();
  }

  void start_transfers() {
    std::erase_if(busy_blocks_, [&](int block) {
      Outbox& outbox = outboxes_[block];
      for (; outbox.size > 0; --outbox.size) {
        if (const int first = ready_[outbox.first]; !states_[first].started) {
          if (outbox.last_round == round_) break;
          start(first);
        }
        std::ranges::pop_heap(heap_of(outbox), std::greater());
      }
      return outbox.size == 0;
    });
  }

  void start(int head) {
    const int count = send_of(head).count;
    send(head, /*relays=*/false);
    last_stream_[send_of(head).rank()] = head;
    int task = count == 1 ? none : next_in_stream(head, head);
    if (count <= buffered_chunks && task == none) return buffered_.push_back(head);
    for (receive(head); task != none; task = next_in_stream(task, head)) {
      send(task, /*relays=*/true);
      receive(task);
    }
  }

  /// The relay of `task`, if it can join the stream that began with `head`. The steps of a stream
  /// run at the same time, so two on one rank could race.
  int next_in_stream(int task, int head) {
    last_stream_[receive_of(task).rank()] = head;
    const int relay = states_[task].relay;
    const bool joins = relay != none && states_[relay].unfinished == 1 &&
                       outbox_of(relay).last_round != round_ &&
                       last_stream_[receive_of(relay).rank()] != head;
    return joins ? relay : none;
  }

  void finish_transfers() {
    for (const int task : started_) release_successors(task);
    for (const int task : buffered_) {
      const int relay = states_[task].relay;
      if (send_of(task).count == 1 && relay != none && states_[relay].unfinished == 0)
        held_.push_back(task);
      else
        receive(task);
    }
    started_.clear();
    buffered_.clear();
  }

  const InstructionGraph& graph_;
  Lists successors_;
  std::vector<State> states_;
  std::vector<Outbox> outboxes_;
  std::vector<int> ready_;
  std::vector<int> last_stream_;  // by rank: the head of the last stream that visited it
  std::vector<int> busy_blocks_;  // those with a ready transfer
  std::vector<int> ready_locals_;
  std::vector<int> started_;  // in this round
  std::vector<int> buffered_;
  std::vector<int> held_;
  std::vector<Instruction> ordered_;
  int round_ = 0;
};

}  // namespace

void order(InstructionGraph& graph) {
  graph.instructions = Rounds(graph).play();
  for (int number = 0; number < length(graph.instructions); ++number) {
    const Instruction& instruction = graph.instructions[number];
    if (!receives(instruction.type)) graph.tasks[instruction.task].first = number;
    if (!sends(instruction.type)) graph.tasks[instruction.task].last = number;
  }
}

}  // namespace tutti
