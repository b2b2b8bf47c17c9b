#include <tutti/compiler/verify/mscclpp/event_graph.h>

#include <algorithm>
#include <map>
#include <tuple>

namespace tutti::mscclpp {
namespace {

class EventGraphBuilder {
 public:
  explicit EventGraphBuilder(const UnrolledPlan& plan)
      : plan_(plan),
        resolved_(plan.resolved()),
        blocks_(resolved_.blocks.size()),
        first_packets_(plan.cell_count(), none) {
    graph_.counters.resize(resolved_.counters.size());
    graph_.ports.resize(resolved_.ports);
    graph_.ranks = length(resolved_.plan->ranks);
    graph_.agents = length(blocks_);
  }

  EventGraph run(const std::vector<Task>& order) && {
    for (int rank = 0; rank < graph_.ranks; ++rank) add({.rank = rank}, {});
    for (int block = 0; block < length(blocks_); ++block) {
      blocks_[block].last_join = resolved_.blocks[block].rank;
      add_join(block, {});
    }
    for (const Task& task : order) add_task(task);
    link_to_next_call();
    return std::move(graph_);
  }

 private:
  /// The classes of operations that can share threads.
  enum class ThreadClass : std::uint8_t { entries, vectors, packets, multimem };

  /// Events with equal keys are on one thread. For data, the key holds the kind of operation, the
  /// class and index of the share's first piece, the chunks since then, and this piece's class and
  /// index.
  using ThreadKey = std::tuple<ThreadClass, int, int, int, int, int>;

  struct BlockState {
    int last_join = none;
    std::map<ThreadKey, int> threads;  // The last event of each since that join.
    std::vector<int> acquires;         // The events since that join that wait for another agent.
  };

  int add(const Event& event, std::span<const int> predecessors) {
    graph_.events.push_back(event);
    graph_.predecessors.append(predecessors);
    graph_.late_predecessors.emplace_back();
    return graph_.size() - 1;
  }

  Event event_of(int block, const Task& task) const {
    return {.task = task, .rank = resolved_.blocks[block].rank, .agent = block};
  }

  int add_join(int block, const Task& task) {
    BlockState& state = blocks_[block];
    Event event = event_of(block, task);
    event.is_join = true;
    state.acquires.push_back(state.last_join);
    state.last_join = add(event, state.acquires);
    state.acquires.clear();
    state.threads.clear();
    return state.last_join;
  }

  /// Adds an event to one thread, after the events in `awaited`.
  int add_to_thread(const Event& event, const ThreadKey& thread, std::vector<int> awaited,
                    bool acquires) {
    BlockState& state = blocks_[event.agent];
    int& last = state.threads.try_emplace(thread, state.last_join).first->second;
    awaited.push_back(last);
    last = add(event, awaited);
    if (acquires) state.acquires.push_back(last);
    return last;
  }

  void add_task(const Task& task) {
    const Instruction& instruction = *task.instruction;
    if (instruction.barrier != none) return add_barrier(task);
    for (const Move& move : instruction.moves) add_move(task, move);
    if (instruction.op->type == OpType::nop || instruction.op->type == OpType::barrier ||
        (!instruction.moves.empty() && !instruction.entries.empty()))
      add_join(instruction.block, task);
    for (int k = 0; k < length(instruction.entries); ++k) add_entry(task, k);
  }

  void add_barrier(const Task& task) {
    const std::vector<int>& members = resolved_.barriers[task.instruction->barrier].blocks;
    std::vector<int> arrivals(members.size());
    std::ranges::transform(members, arrivals.begin(),
                           [&](int block) { return add_join(block, {}); });
    const int all_arrived = add({.rank = resolved_.blocks[members[0]].rank}, arrivals);
    for (const int block : members) {
      blocks_[block].acquires.push_back(all_arrived);
      add_join(block, {});
    }
  }

  void add_move(const Task& task, const Move& move) {
    const OpType type = task.instruction->op->type;
    ThreadClass kind = uses_packets(type) ? ThreadClass::packets : ThreadClass::vectors;
    if (type == OpType::glres) kind = ThreadClass::multimem;
    const std::vector<Piece> pieces = plan_.pieces_of(task, move);
    const ChunkClasses& classes = plan_.classes();
    Event event = event_of(task.instruction->block, task);
    event.move = &move;
    for (const Piece piece : pieces) {
      event.piece = piece;
      std::vector<int> writers;
      for (const Location& source : move.sources)
        if (source.space == Space::packets)
          writers.push_back(first_packets_[plan_.cell(source, event.piece)]);
      const bool polls = !writers.empty();
      const ThreadKey thread{kind,
                             classes.class_of(move, pieces[0].chunk),
                             pieces[0].index,
                             piece.chunk - pieces[0].chunk,
                             classes.class_of(move, piece.chunk),
                             piece.index};
      record_packets(add_to_thread(event, thread, std::move(writers), polls));
    }
  }

  /// Only the first packet in a cell orders its readers, since they may not see a later one.
  void record_packets(int writer) {
    const Event& event = graph_.events[writer];
    for (const Location& target : event.move->targets)
      if (target.space == Space::packets)
        if (int& first = first_packets_[plan_.cell(target, event.piece)]; first == none)
          first = writer;
  }

  void add_entry(const Task& task, int k) {
    const Entry& entry = task.instruction->entries[k];
    const Event event = event_of(task.instruction->block, task);
    const ThreadKey thread{ThreadClass::entries, 0, 0, 0, 0, k};
    int last = add_to_thread(event, thread, {}, entry.waits_on != none);
    if (entry.waits_on != none) graph_.counters[entry.waits_on].waits.push_back(last);
    if (entry.port != none) last = add_request(event, entry, last);
    if (entry.signals != none) graph_.counters[entry.signals].signals.push_back(last);
    if (entry.flushes) add_to_thread(event, thread, {last}, /*acquires=*/true);
  }

  /// Returns the event in which the port finishes the request.
  int add_request(Event event, const Entry& entry, int queued) {
    event.agent = graph_.agents++;
    event.is_on_port = true;
    const std::array started{add(event, std::array{queued})};
    if (entry.move) {
      Event access = event;
      access.move = &*entry.move;
      for (const Piece piece : plan_.pieces_of(event.task, *entry.move)) {
        access.piece = piece;
        record_packets(add(access, started));
      }
    }
    event.is_join = true;
    const int finished = add(event, started);
    graph_.ports[entry.port].push_back({queued, started[0], finished});
    return finished;
  }

  /// A rank enters the next call when its blocks have ended. A port may still be busy then, but it
  /// finishes the requests of one call before it starts those of the next.
  void link_to_next_call() {
    std::vector<std::pair<int, int>> edges;
    for (int block = 0; block < length(blocks_); ++block)
      edges.emplace_back(add_join(block, {}), resolved_.blocks[block].rank);
    for (const std::vector<PortRequest>& requests : graph_.ports) {
      if (requests.empty()) continue;
      std::vector<int> ends(requests.size());
      std::ranges::transform(requests, ends.begin(), &PortRequest::finished);
      const int drained = add({.rank = graph_.events[ends[0]].rank, .is_on_port = true}, ends);
      for (const PortRequest& request : requests) edges.emplace_back(drained, request.started);
    }
    for (const auto& [from, to] : edges)
      graph_.late_predecessors[to].push_back(from - graph_.size());
  }

  const UnrolledPlan& plan_;
  const ResolvedPlan& resolved_;
  EventGraph graph_;
  std::vector<BlockState> blocks_;
  std::vector<int> first_packets_;  // Indexed by cell: the first event that writes a packet there.
};

}  // namespace

EventGraph build_event_graph(const UnrolledPlan& plan, const std::vector<Task>& order) {
  return EventGraphBuilder(plan).run(order);
}

}  // namespace tutti::mscclpp
