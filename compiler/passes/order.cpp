// Orders the instructions by list scheduling. An operation is ready when all its predecessors have
// finished. The scheduler works in rounds, in each of which a connection starts at most one
// transfer. A round has four phases:
//
//   1. Each single-chunk transfer that the previous round left in its FIFO is received, and its
//      relay is sent. The relay's FIFO may still hold one such chunk itself, but has room for two.
//      A ring of fused steps therefore keeps all its links busy.
//   2. The ready local operations run. Every FIFO that phase 1 did not send on is now empty.
//   3. Each connection that has not sent in this round starts its earliest ready transfer. A
//      transfer of one chunk stays in the FIFO, and so does a transfer of two chunks whose relay
//      cannot start immediately. Any other transfer is received immediately, and continues through
//      a relay chain that visits no rank twice.
//   4. The transfers that are still in FIFOs are received, except for single-chunk transfers whose
//      relay is ready. Those are left for phase 1 of the next round.
#include <tutti/compiler/passes/order.h>

#include <algorithm>
#include <functional>
#include <span>
#include <utility>

namespace tutti {
namespace {

class ListScheduler {
 public:
  explicit ListScheduler(InstructionGraph& graph)
      : graph_(graph),
        successors_(graph.predecessors.transposed()),
        states_(graph.op_infos.size()),
        send_queues_(graph.blocks.size()),
        ready_(graph.op_infos.size()),
        last_chain_(graph.source.collective.ranks(), none) {
    ordered_.reserve(graph.instructions.size());
    // Reserve room in `ready_` for all the operations of each block.
    for (int op_id = 0; op_id < length(states_); ++op_id) ++queue_of(op_id).size;
    for (int first = 0; SendQueue & queue : send_queues_) {
      queue.first = first;
      first += std::exchange(queue.size, 0);
    }
    for (int op_id = 0; op_id < length(states_); ++op_id) {
      states_[op_id].unfinished = length(graph.predecessors[op_id]);
      if (states_[op_id].unfinished == 0) make_ready(op_id);
      const int forwarded = graph.op_infos[op_id].forwarded_op;
      if (forwarded != none && states_[forwarded].relay == none &&
          receive_of(forwarded).block == send_of(op_id).block)
        states_[forwarded].relay = op_id;
    }
  }

  std::vector<Instruction> run() && {
    for (; !held_.empty() || !ready_locals_.empty() || !ready_blocks_.empty(); ++round_) {
      relay_held_chunks();
      run_local_ops();
      start_transfers();
      finish_transfers();
    }
    return std::move(ordered_);
  }

 private:
  struct OpState {
    int unfinished = 0;  // The number of predecessors that have not finished.
    int relay = none;    // The first relay of this transfer that its receiving block sends.
    bool started = false;
  };

  /// The ready transfers of one block, and so of the one connection that it sends on. They form a
  /// min-heap of operation ids in `ready_[first, first + size)`.
  struct SendQueue {
    int first = 0;
    int size = 0;
    int last_round = none;  // The last round in which the block sent.
  };

  /// Returns a transfer's send instruction. For a local operation, this function and `receive_of`
  /// both return its one instruction.
  const Instruction& send_of(int op_id) const {
    return graph_.instructions[graph_.op_infos[op_id].first_instruction];
  }
  const Instruction& receive_of(int op_id) const {
    return graph_.instructions[graph_.op_infos[op_id].last_instruction];
  }
  SendQueue& queue_of(int op_id) { return send_queues_[send_of(op_id).block]; }
  std::span<int> heap_of(const SendQueue& queue) {
    return std::span(ready_).subspan(queue.first, queue.size);
  }

  void make_ready(int op_id) {
    if (states_[op_id].started) return;
    if (!sends(send_of(op_id).type)) return ready_locals_.push_back(op_id);
    SendQueue& queue = queue_of(op_id);
    if (queue.size == 0) ready_blocks_.push_back(send_of(op_id).block);
    ready_[queue.first + queue.size++] = op_id;
    std::ranges::push_heap(heap_of(queue), std::greater());
  }

  void release_successors(int op_id) {
    for (const int successor : successors_[op_id])
      if (--states_[successor].unfinished == 0) make_ready(successor);
  }

  void send(int op_id, bool may_fuse) {
    ordered_.emplace_back(send_of(op_id)).may_fuse = may_fuse;
    states_[op_id].started = true;
    queue_of(op_id).last_round = round_;
    started_.push_back(op_id);
  }

  void receive(int op_id) { ordered_.push_back(receive_of(op_id)); }

  void relay_held_chunks() {
    for (const int op_id : held_) {
      receive(op_id);
      send(states_[op_id].relay, /*may_fuse=*/true);
      buffered_.push_back(states_[op_id].relay);
    }
    held_.clear();
  }

  void run_local_ops() {
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows
    for (std::size_t i = 0; i < ready_locals_.size(); ++i) {
      ordered_.push_back(send_of(ready_locals_[i]));
      release_successors(ready_locals_[i]);
    }
    ready_locals_.clear();
  }

  void start_transfers() {
    std::erase_if(ready_blocks_, [&](int block) {
      SendQueue& queue = send_queues_[block];
      for (; queue.size > 0; --queue.size) {
        if (const int first = ready_[queue.first]; !states_[first].started) {
          if (queue.last_round == round_) break;
          start(first);
        }
        std::ranges::pop_heap(heap_of(queue), std::greater());
      }
      return queue.size == 0;
    });
  }

  /// Sends the transfer `head`, and either leaves it in the FIFO or runs its whole relay chain.
  void start(int head) {
    const int count = send_of(head).count;
    send(head, /*may_fuse=*/false);
    last_chain_[send_of(head).rank()] = head;
    int op_id = count == 1 ? none : next_in_chain(head, head);
    if (count <= min_fifo_chunks && op_id == none) return buffered_.push_back(head);
    for (receive(head); op_id != none; op_id = next_in_chain(op_id, head)) {
      send(op_id, /*may_fuse=*/true);
      receive(op_id);
    }
  }

  /// Returns the relay of `op_id` if it can join the chain that starts at `head`, or else `none`.
  /// The relay can join if it waits only for `op_id`, its block has not sent in this round, and the
  /// chain has not visited its receiver: the steps of a chain run concurrently, so two of them on
  /// one rank could race. Also records that the chain visits the receiver of `op_id`.
  int next_in_chain(int op_id, int head) {
    last_chain_[receive_of(op_id).rank()] = head;
    const int relay = states_[op_id].relay;
    const bool joins = relay != none && states_[relay].unfinished == 1 &&
                       queue_of(relay).last_round != round_ &&
                       last_chain_[receive_of(relay).rank()] != head;
    return joins ? relay : none;
  }

  void finish_transfers() {
    for (const int op_id : started_) release_successors(op_id);
    for (const int op_id : buffered_) {
      const int relay = states_[op_id].relay;
      if (send_of(op_id).count == 1 && relay != none && states_[relay].unfinished == 0)
        held_.push_back(op_id);
      else
        receive(op_id);
    }
    started_.clear();
    buffered_.clear();
  }

  const InstructionGraph& graph_;
  AdjacencyLists successors_;
  std::vector<OpState> states_;         // Indexed by operation.
  std::vector<SendQueue> send_queues_;  // Indexed by block.
  std::vector<int> ready_;
  std::vector<int> last_chain_;    // Indexed by rank: the head of the last chain to visit it.
  std::vector<int> ready_blocks_;  // Blocks whose send queue is not empty.
  std::vector<int> ready_locals_;
  std::vector<int> started_;   // Transfers sent in this round.
  std::vector<int> buffered_;  // Transfers sent in this round that are still in a FIFO.
  std::vector<int> held_;      // Single chunks left in a FIFO for the next round.
  std::vector<Instruction> ordered_;
  int round_ = 0;
};

}  // namespace

void order(InstructionGraph& graph) {
  graph.instructions = ListScheduler(graph).run();
  for (int index = 0; index < length(graph.instructions); ++index) {
    const Instruction& instruction = graph.instructions[index];
    if (!receives(instruction.type)) graph.op_infos[instruction.op_id].first_instruction = index;
    if (!sends(instruction.type)) graph.op_infos[instruction.op_id].last_instruction = index;
  }
}

}  // namespace tutti
