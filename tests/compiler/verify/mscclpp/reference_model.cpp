#include <tutti/dsl/support/index.h>
#include <tutti/tests/compiler/verify/mscclpp/reference_model.h>

#include <algorithm>
#include <functional>
#include <map>
#include <span>
#include <tuple>
#include <utility>

namespace tutti::test::mscclpp_model {
namespace {

using mscclpp::ChannelType;
using mscclpp::Operation;
using mscclpp::OpType;
using mscclpp::Range;
using Ids = std::vector<int>;
using Kinds = std::set<FindingKind>;

/// Memory is an array of cells. A packet takes two cells, and the first holds its value.
constexpr int cell_bytes = 8;

/// Stores the sum of the cells `from` in each of the cells `to`.
struct Move {
  Ids from{};
  Ids to{};
};

struct Event {
  int call = 0;
  Ids after{};           ///< The events that happen before this one.
  Ids after_in_block{};  ///< Further ones, if a block runs its operations one after another.
  int takes = none;      ///< The counter that it waits on.
  Ids gives{};           ///< The counters that it adds 1 to.
  std::vector<Move> moves{};
  int block = none;
  int application = none;  ///< The rank, if this is the application's work before `call`.
};

/// A channel's end, a semaphore, or the arrival of one packet in one call.
struct Counter {
  int initial = 0;
  bool packet = false;
  Ids signals{};
  Ids waits{};
};

/// The events at which a port's request is queued, starts and ends.
struct Request {
  int queued = none;
  int start = none;
  int end = none;
};

struct Calls {
  std::vector<Event> events{};
  std::vector<Counter> counters{};
  std::map<std::pair<int, int>, std::vector<Request>> ports{};  ///< By rank and channel.
  std::vector<bool> packet_cells{};
  Kinds errors{};  ///< Those that need no execution to be found.
};

/// Where the buffers are, for one chunk size.
class Memory {
 public:
  Memory(const mscclpp::Plan& plan, int chunk_bytes)
      : plan_(plan), chunk_cells_(chunk_bytes / cell_bytes) {
    for (const mscclpp::Rank& rank : plan.ranks)
      max_chunks_ = std::max(max_chunks_, std::ranges::max(rank.chunks));
  }

  int cells() const { return allocation(length(plan_.ranks), BufferKind::input); }
  int chunk_cells() const { return chunk_cells_; }

  int chunks(int rank, BufferKind buffer) const {
    const bool doubled = buffer == BufferKind::scratch && plan_.protocol == Protocol::ll;
    return plan_.ranks[rank].declared(buffer) * (doubled ? 2 : 1);
  }

  /// Returns the buffer that starts the allocation that `buffer` is in.
  BufferKind container(int rank, BufferKind buffer) const {
    if (!plan_.in_place || buffer == BufferKind::scratch) return buffer;
    return chunks(rank, BufferKind::output) > chunks(rank, BufferKind::input) ? BufferKind::output
                                                                              : BufferKind::input;
  }

  /// Returns the buffer's offset in its allocation, in chunks.
  int offset(int rank, BufferKind buffer) const {
    const int own = chunks(rank, buffer);
    return own < chunks(rank, container(rank, buffer)) ? rank * own : 0;
  }

  /// Returns the offset of the half of scratch that a call uses, in chunks.
  int half(int rank, int call) const {
    if (!plan_.double_scratch || call % 2 == 0) return 0;
    return plan_.reuse_resources ? 2 * max_chunks_ : chunks(rank, BufferKind::scratch);
  }

  /// Returns the first cell of a chunk of the allocation that `buffer` is in.
  int cell(int rank, BufferKind buffer, int chunk) const {
    return allocation(rank, container(rank, buffer)) + chunk * chunk_cells_;
  }

  /// Returns the cells of the application's input or output.
  Ids cells_of(int rank, BufferKind buffer) const {
    Ids result(chunks(rank, buffer) * chunk_cells_);
    for (int next = cell(rank, buffer, offset(rank, buffer)); int& id : result) id = next++;
    return result;
  }

 private:
  int allocation(int rank, BufferKind buffer) const {
    return (3 * rank + static_cast<int>(buffer)) * 4 * max_chunks_ * chunk_cells_;
  }

  const mscclpp::Plan& plan_;
  int chunk_cells_;
  int max_chunks_ = 0;
};

bool is_packet_source(const Operation& op, int entry) {
  if (!uses_packets(op.type) || op.type == OpType::cpkt) return false;
  if (op.type == OpType::ppkt) return op.channel_type == ChannelType::port;
  return entry > 0 || op.type == OpType::upkt || op.type == OpType::rppkt ||
         op.type == OpType::gstorepkt;
}

bool is_packet_destination(const Operation& op, int entry) {
  if (!uses_packets(op.type) || op.type == OpType::upkt) return false;
  return entry > 0 || op.type == OpType::cpkt || op.type == OpType::ppkt ||
         op.type == OpType::rppkt || op.type == OpType::gstorepkt;
}

/// Returns whether source k goes to destination k.
bool is_pairwise(OpType type) {
  return type == OpType::put || type == OpType::pws || type == OpType::pwsf ||
         type == OpType::get || type == OpType::ppkt;
}

/// Turns a plan into the events of consecutive calls.
class CallBuilder {
 public:
  CallBuilder(const mscclpp::Plan& plan, const Memory& memory) : plan_(plan), memory_(memory) {}

  Calls build(int calls) {
    calls_.packet_cells.resize(memory_.cells());
    plain_cells_.resize(memory_.cells());
    for (rank_ = 0; rank_ < length(plan_.ranks); ++rank_) {
      int start = add({.application = rank_});
      for (call_ = 0; call_ < calls; ++call_) start = add_call(start);
      call_ = 0;
    }
    for (int cell = 0; cell < memory_.cells(); ++cell)
      if (calls_.packet_cells[cell] && plain_cells_[cell]) calls_.errors.insert(FindingKind::race);
    for (const Counter& counter : calls_.counters) {
      if (counter.signals.size() < counter.waits.size())
        calls_.errors.insert(FindingKind::deadlock);
      if (counter.signals.size() > counter.waits.size() && !counter.waits.empty() &&
          !counter.packet)
        calls_.errors.insert(FindingKind::race);
    }
    return std::move(calls_);
  }

 private:
  /// Two events are known to run on one thread only if they agree in both members.
  enum class Sharing : std::uint8_t { entries, plain_units, packet_units, glres_units };
  using Thread = std::pair<Sharing, int>;

  enum class CounterKind : std::uint8_t { memory, port, semaphore, packet };

  /// A range's first cell on each rank that it covers.
  struct Operand {
    Ids starts{};
    bool packets = false;
  };

  /// Stores the sum of the sources in each destination, for the cells [begin, end) of the ranges.
  struct Transfer {
    std::vector<Operand> sources{};
    std::vector<Operand> destinations{};
    int begin = 0;
    int end = 0;
  };

  struct Barrier {
    int event = none;
    Ids declared{};  ///< The `num_threadblocks` of each block that arrives.
  };

  const mscclpp::Rank& rank() const { return plan_.ranks[rank_]; }
  const mscclpp::Block& block() const { return rank().blocks[block_]; }

  void malformed_if(bool condition) {
    if (condition) calls_.errors.insert(FindingKind::malformed);
  }

  int add(Event event) {
    event.call = call_;
    event.block = block_;
    calls_.events.push_back(std::move(event));
    return length(calls_.events) - 1;
  }

  int add_on(Thread thread) {
    int& last = last_on_.try_emplace(thread, last_join_).first->second;
    last = add({.after = {last}, .after_in_block = {op_start_}});
    op_events_.push_back(last);
    return last;
  }

  /// Orders `event` after every thread of the block, and everything later in the block after it.
  void join_at(int event) {
    calls_.events[event].after.push_back(last_join_);
    for (const auto& [thread, last] : last_on_) calls_.events[event].after.push_back(last);
    calls_.events[event].after_in_block.push_back(op_start_);
    op_events_.push_back(event);
    last_on_.clear();
    last_join_ = event;
  }

  int counter(CounterKind kind, int owner, int first, int second = 0) {
    const auto [found, added] =
        counter_ids_.try_emplace({kind, owner, first, second}, length(calls_.counters));
    if (added)
      calls_.counters.push_back(
          {.initial = kind == CounterKind::semaphore ? rank().semaphores[first] : 0,
           .packet = kind == CounterKind::packet});
    return found->second;
  }

  void give(int event, int id) {
    calls_.events[event].gives.push_back(id);
    calls_.counters[id].signals.push_back(event);
  }

  void take(int event, int id) {
    calls_.events[event].takes = id;
    calls_.counters[id].waits.push_back(event);
  }

  /// Returns the event that follows the call.
  int add_call(int start) {
    const int end = add({.after = {start}, .application = rank_});
    ++calls_.events[end].call;
    barriers_.clear();
    for (block_ = 0; block_ < length(rank().blocks); ++block_) {
      last_join_ = op_start_ = start;
      op_events_ = {start};
      barrier_uses_.clear();
      const std::span ops(block().ops);
      for (int position = 0; position < length(ops); position += 1 + ops[position].pipeline_ops) {
        if (ops[position].type == OpType::pipeline)
          add_pipeline(ops[position], ops.subspan(position + 1, ops[position].pipeline_ops));
        else
          add_operation(ops[position]);
      }
      join_at(end);
    }
    for (const auto& [key, barrier] : barriers_) {
      const int blocks = length(barriers_.at({key.first, 0}).declared);
      if (barrier.declared != Ids(blocks, blocks)) calls_.errors.insert(FindingKind::deadlock);
    }
    return end;
  }

  void add_pipeline(const Operation& pipeline, std::span<const Operation> ops) {
    round_cells_ = pipeline.unit_size / cell_bytes;
    const int cells = pipeline.pipeline_chunks * memory_.chunk_cells();
    for (round_begin_ = 0; round_begin_ < cells; round_begin_ += round_cells_)
      for (const Operation& op : ops) add_operation(op);
    round_cells_ = 0;
  }

  void add_operation(const Operation& op) {
    op_start_ = add({.after_in_block = op_events_});
    op_events_ = {op_start_};
    if (moves_data(op.type)) {
      if (op.channel_type == ChannelType::port)
        add_port_transfers(op);
      else
        add_thread_transfers(op);
    } else if (op.type == OpType::barrier && op.barrier_blocks > 1) {
      Barrier& barrier = barriers_[{op.barrier_id, barrier_uses_[op.barrier_id]++}];
      if (barrier.event == none) barrier.event = add({});
      barrier.declared.push_back(op.barrier_blocks);
      join_at(barrier.event);
    } else if (op.type == OpType::barrier || op.type == OpType::nop) {
      join_at(add({}));
    } else {
      add_entries(op);
    }
  }

  void add_entries(const Operation& op) {
    for (int entry = 0; entry < length(op.semaphore_ids); ++entry) {
      const int id = counter(CounterKind::semaphore, rank_, op.semaphore_ids[entry]);
      const int event = add_on({Sharing::entries, entry});
      op.type == OpType::sem_release ? give(event, id) : take(event, id);
    }
    for (int entry = 0; entry < length(op.channel_ids); ++entry) {
      if (op.type == OpType::flush) {
        if (entry < length(op.destinations)) add_request(op, entry, {});
      } else if (op.type == OpType::wait || op.type == OpType::rlxwait) {
        take(add_on({Sharing::entries, entry}), channel_end(op, entry, false));
      } else if (op.channel_type == ChannelType::port) {
        add_request(op, entry, {});
      } else {
        give(add_on({Sharing::entries, entry}), channel_end(op, entry, true));
      }
    }
  }

  int channel(const Operation& op, int entry) const {
    return block().channel_ids[op.channel_type][op.channel_ids[entry]];
  }

  int channel_end(const Operation& op, int entry, bool far) {
    const Ids& peers = rank().peers[op.channel_type];
    const int peer = peers[channel(op, entry)];
    const int ordinal =
        static_cast<int>(std::count(peers.begin(), peers.begin() + channel(op, entry), peer));
    const CounterKind kind =
        op.channel_type == ChannelType::port ? CounterKind::port : CounterKind::memory;
    return far ? counter(kind, peer, rank_, ordinal) : counter(kind, rank_, peer, ordinal);
  }

  void add_request(const Operation& op, int entry, const Transfer& transfer) {
    Request request{.queued = add_on({Sharing::entries, entry})};
    request.start = add({.after = {request.queued}});
    Ids parts{request.start};
    for (int cell = transfer.begin; cell < transfer.end; ++cell) {
      parts.push_back(add({.after = {request.start}}));
      add_move(parts.back(), transfer, cell);
    }
    request.end = add({.after = parts});
    calls_.ports[{rank_, channel(op, entry)}].push_back(request);
    if (op.type != OpType::put && op.type != OpType::flush && !uses_packets(op.type))
      give(request.end, channel_end(op, entry, true));
    if (op.type == OpType::pwsf || op.type == OpType::flush) {
      const int returned = add_on({Sharing::entries, entry});
      calls_.events[returned].after.push_back(request.end);
    }
  }

  void add_port_transfers(const Operation& op) {
    if (op.type == OpType::rppkt) {
      add_units(op, transfer_of(op, {0}, {}));
      join_at(add({}));
    }
    for (int entry = 0; entry < length(op.destinations); ++entry) {
      malformed_if(owners(op, op.destinations[entry]).first[0] !=
                   rank().peers[ChannelType::port][channel(op, entry)]);
      add_request(op, entry, transfer_of(op, {op.type == OpType::rppkt ? 0 : entry}, {entry}));
    }
  }

  void add_thread_transfers(const Operation& op) {
    Ids sources;
    Ids destinations;
    while (sources.size() < op.sources.size()) sources.push_back(length(sources));
    while (destinations.size() < op.destinations.size())
      destinations.push_back(length(destinations));
    if (is_pairwise(op.type))
      for (const int entry : sources) add_units(op, transfer_of(op, {entry}, {entry}));
    else
      add_units(op, transfer_of(op, sources, destinations));
  }

  void add_units(const Operation& op, const Transfer& transfer) {
    Sharing sharing = op.type == OpType::glres ? Sharing::glres_units : Sharing::plain_units;
    if (uses_packets(op.type)) sharing = Sharing::packet_units;
    const int unit_cells = uses_packets(op.type) ? 1 : 2;
    for (int cell = transfer.begin; cell < transfer.end; cell += unit_cells) {
      const int event = add_on({sharing, (cell - transfer.begin) / unit_cells});
      for (int part = 0; part < unit_cells; ++part) add_move(event, transfer, cell + part);
      for (const Operand& source : transfer.sources)
        if (source.packets) spin_on(event, source.starts[0] + 2 * cell);
    }
  }

  void spin_on(int event, int cell) {
    const int id = counter(CounterKind::packet, cell, call_);
    if (calls_.counters[id].waits.empty()) take(add({}), id);
    const int arrival = calls_.counters[id].waits[0];
    calls_.events[event].after.push_back(arrival);
    calls_.events[op_start_].after_in_block.push_back(arrival);
  }

  void add_move(int event, const Transfer& transfer, int position) {
    const auto cells_at = [&](const std::vector<Operand>& operands, bool written) {
      Ids cells;
      for (const Operand& operand : operands)
        for (const int start : operand.starts) {
          cells.push_back(start + position * (operand.packets ? 2 : 1));
          if (written && operand.packets)
            give(event, counter(CounterKind::packet, cells.back(), call_));
        }
      return cells;
    };
    calls_.events[event].moves.push_back(
        {cells_at(transfer.sources, false), cells_at(transfer.destinations, true)});
  }

  /// Returns the transfer between these entries of the operation's lists. It is empty once the plan
  /// is known to be malformed.
  Transfer transfer_of(const Operation& op, const Ids& sources, const Ids& destinations) {
    Transfer transfer;
    const int chunks = op.sources[sources[0]].size;
    for (const int entry : sources) {
      malformed_if(op.sources[entry].size != chunks);
      transfer.sources.push_back(source(op, entry));
    }
    for (const int entry : destinations) {
      malformed_if(op.destinations[entry].size != chunks);
      transfer.destinations.push_back(destination(op, entry));
    }
    // Alignment units are dealt to the shares in turn, which gives each share's length.
    const int unit_cells = plan_.alignment / cell_bytes;
    for (int unit = 0; unit < chunks * memory_.chunk_cells() / unit_cells; ++unit) {
      if (unit % op.group.size < op.group.id) transfer.begin += unit_cells;
      if (unit % op.group.size <= op.group.id) transfer.end += unit_cells;
    }
    if (round_cells_ > 0 && !uses_packets(op.type)) {
      transfer.begin += round_begin_;
      malformed_if(transfer.begin > transfer.end);
      transfer.end = std::min(transfer.end, transfer.begin + round_cells_);
    }
    return calls_.errors.contains(FindingKind::malformed) ? Transfer{} : transfer;
  }

  /// Returns the ranks and the buffer that a range names.
  std::pair<Ids, BufferKind> owners(const Operation& op, const Range& range) const {
    if (range.kind == Range::Kind::local) return {{rank_}, range.buffer};
    if (range.kind == Range::Kind::remote) {
      const auto& remote =
          rank().remote_buffers[block().remote_buffer_ids[op.channel_type][range.id]];
      return {{remote.rank}, remote.buffer};
    }
    const auto& group =
        rank().switch_channels[block().channel_ids[ChannelType::nvswitch][range.id]];
    return {group.ranks, group.buffer};
  }

  /// Returns the offset in chunks at which the kernel finds a range's buffer in its allocation.
  int buffer_offset(const Operation& op, const Range& range) const {
    const BufferKind buffer = owners(op, range).second;
    if (buffer != BufferKind::scratch) return memory_.offset(rank_, buffer);
    return range.kind == Range::Kind::local ? memory_.half(rank_, call_) : 0;
  }

  Operand source(const Operation& op, int entry) {
    Range range = op.sources[entry];
    if (op.channel_type == ChannelType::memory && is_pairwise(op.type))
      range.buffer = op.sources[0].buffer;
    if (is_packet_source(op, entry)) return packet_operand(op, range);
    if (op.type == OpType::get) range.index = op.destinations[entry].index;
    const bool has_offset = op.type != OpType::get && op.channel_type != ChannelType::port;
    return plain_operand(op, range, has_offset ? buffer_offset(op, range) : 0);
  }

  Operand destination(const Operation& op, int entry) {
    Range range = op.destinations[entry];
    if (is_packet_destination(op, entry)) return packet_operand(op, range);
    // The loader has added the remote buffer's offset to the index that `get` uses here.
    if (op.type == OpType::get)
      range.index = op.sources[entry].index + buffer_offset(op, op.sources[entry]);
    return plain_operand(op, range, buffer_offset(op, range));
  }

  /// Marks a whole range as plain data or as packets, whichever share of it the operation takes.
  void mark(std::vector<bool>& cells, int start, int chunks) const {
    if (!calls_.errors.contains(FindingKind::malformed))
      std::fill_n(cells.begin() + start, chunks * memory_.chunk_cells(), true);
  }

  Operand plain_operand(const Operation& op, const Range& range, int offset) {
    const auto [ranks, buffer] = owners(op, range);
    Operand operand;
    for (const int owner : ranks) {
      malformed_if(range.index < 0 || range.index + range.size > memory_.chunks(owner, buffer));
      operand.starts.push_back(memory_.cell(owner, buffer, offset + range.index));
      mark(plain_cells_, operand.starts.back(), range.size);
    }
    return operand;
  }

  Operand packet_operand(const Operation& op, const Range& range) {
    const auto [ranks, buffer] = owners(op, range);
    malformed_if(buffer != BufferKind::scratch || plan_.protocol != Protocol::ll);
    Operand operand{.packets = true};
    for (const int owner : ranks) {
      malformed_if(range.index < 0 ||
                   range.index + range.size > plan_.ranks[owner].declared(buffer));
      if (memory_.half(owner, 1) != memory_.half(rank_, 1))
        calls_.errors.insert(FindingKind::deadlock);
      operand.starts.push_back(
          memory_.cell(owner, buffer, memory_.half(rank_, call_) + 2 * range.index));
      mark(calls_.packet_cells, operand.starts.back(), 2 * range.size);
    }
    return operand;
  }

  const mscclpp::Plan& plan_;
  const Memory& memory_;
  Calls calls_;
  std::vector<bool> plain_cells_;
  std::map<std::tuple<CounterKind, int, int, int>, int> counter_ids_;
  std::map<std::pair<int, int>, Barrier> barriers_;  // by id and use, in this call of this rank
  int rank_ = 0;
  int call_ = 0;
  // The state of the current block.
  int block_ = 0;
  int last_join_ = none;
  std::map<Thread, int> last_on_;
  std::map<int, int> barrier_uses_;
  int op_start_ = none;
  Ids op_events_;
  int round_begin_ = 0;
  int round_cells_ = 0;  // 0 outside a pipeline
};

/// Runs the events in every order that can change which of them run.
class Interleavings {
 public:
  /// Receives the events of one maximal execution, in order.
  using Visit = std::function<void(const Ids&)>;

  /// `contested` marks each wait that may compete with another for its counter. No other event can
  /// prevent one from running, so the others run as soon as they can.
  Interleavings(const Calls& calls, bool block_order, std::vector<bool> contested)
      : calls_(calls), contested_(std::move(contested)), successors_(calls.events.size()) {
    contested_.resize(calls.events.size());
    for (int id = 0; id < length(calls.events); ++id) {
      Ids after = calls.events[id].after;
      if (block_order)
        for (const int earlier : calls.events[id].after_in_block) after.push_back(earlier);
      for (const int earlier : after) successors_[earlier].push_back(id);
      start_.unmet.push_back(length(after));
      if (after.empty()) start_.ready.push_back(id);
    }
    for (const Counter& counter : calls.counters) start_.values.push_back(counter.initial);
  }

  /// Visits the executions in which the event `withheld`, if there is one, never runs.
  void explore(int withheld, const Visit& visit) const {
    std::set<std::pair<Ids, std::set<int>>> seen;
    for (std::vector<State> stack{start_}; !stack.empty();) {
      State state = std::move(stack.back());
      stack.pop_back();
      run_uncontested(state, withheld);
      std::ranges::sort(state.ready);
      if (!seen.emplace(state.ready, state.passed_over).second) continue;
      const auto next = std::ranges::find_if(state.ready, [&](int id) {
        return id != withheld && can_run(state, id) && !state.passed_over.contains(id);
      });
      if (next == state.ready.end()) {
        if (state.passed_over.empty()) visit(state.order);
        continue;
      }
      // Either another wait is the next to take from this counter, or this one is.
      const int id = *next;
      stack.push_back(state);
      stack.back().passed_over.insert(id);
      state.ready.erase(next);
      run(state, id);
      stack.push_back(std::move(state));
    }
  }

 private:
  struct State {
    Ids unmet{};   ///< For each event, the number of predecessors that have not run.
    Ids ready{};   ///< The events that have not run, and whose predecessors have.
    Ids values{};  ///< Of the counters.
    Ids order{};
    std::set<int> passed_over{};  ///< Waits that may not run until another on their counter has.
  };

  bool can_run(const State& state, int id) const {
    return calls_.events[id].takes == none || state.values[calls_.events[id].takes] > 0;
  }

  void run(State& state, int id) const {
    const Event& event = calls_.events[id];
    state.order.push_back(id);
    if (event.takes != none) {
      --state.values[event.takes];
      std::erase_if(state.passed_over,
                    [&](int other) { return calls_.events[other].takes == event.takes; });
    }
    for (const int counter : event.gives) ++state.values[counter];
    for (const int later : successors_[id])
      if (--state.unmet[later] == 0) state.ready.push_back(later);
  }

  void run_uncontested(State& state, int withheld) const {
    for (int before = none; std::exchange(before, length(state.order)) != length(state.order);) {
      Ids blocked;
      while (!state.ready.empty()) {
        const int id = state.ready.back();
        state.ready.pop_back();
        if (id != withheld && !contested_[id] && can_run(state, id))
          run(state, id);
        else
          blocked.push_back(id);
      }
      state.ready = std::move(blocked);
    }
  }

  const Calls& calls_;
  std::vector<bool> contested_;
  std::vector<Ids> successors_;
  State start_;
};

/// Marks the waits of every counter that more than one block waits on.
std::vector<bool> waits_of_shared_counters(const Calls& calls) {
  std::vector<bool> shared(calls.events.size());
  for (const Counter& counter : calls.counters)
    for (const int wait : counter.waits)
      shared[wait] = std::ranges::any_of(counter.waits, [&](int other) {
        return calls.events[other].block != calls.events[wait].block;
      });
  return shared;
}

bool can_deadlock(const Calls& calls) {
  bool stuck = false;
  Interleavings(calls, true, waits_of_shared_counters(calls)).explore(none, [&](const Ids& order) {
    stuck = stuck || order.size() < calls.events.size();
  });
  return stuck;
}

/// The transitive closure of happens-before, for calls that cannot deadlock. The constructor adds
/// the orderings that ports and counters give to the events' `after`.
class Closure {
 public:
  explicit Closure(Calls& calls) : calls_(calls), words_(length(calls.events) / 64 + 1) {
    do close();
    while (order_requests() || order_waits_in_sequence() || order_waits_by_search());
  }

  /// Returns all events, in the order of one execution.
  const Ids& order() const { return order_; }
  bool ordered(int a, int b) const { return precedes(a, b) || precedes(b, a); }

 private:
  /// Returns whether `a` is `b`, or happens before it.
  bool precedes(int a, int b) const { return (bits_[b * words_ + a / 64] >> (a % 64) & 1U) != 0; }

  bool ordered_with_all(int id, const Ids& others) const {
    return std::ranges::all_of(others, [&](int other) { return ordered(id, other); });
  }

  void close() {
    Interleavings(calls_, true, {}).explore(none, [&](const Ids& order) { order_ = order; });
    bits_.assign(calls_.events.size() * words_, 0);
    for (const int id : order_) {
      std::uint64_t* row = &bits_[id * words_];
      row[id / 64] |= std::uint64_t{1} << (id % 64);
      for (const int earlier : calls_.events[id].after) {
        const std::uint64_t* other = &bits_[earlier * words_];
        for (int word = 0; word < words_; ++word) row[word] |= other[word];
      }
    }
  }

  /// Returns whether the ordering is new, as the functions below do for any of theirs.
  bool add_edge(int from, int to) {
    if (precedes(from, to)) return false;
    calls_.events[to].after.push_back(from);
    return true;
  }

  bool order_requests() {
    bool added = false;
    for (const auto& [port, requests] : calls_.ports)
      for (const Request& a : requests)
        for (const Request& b : requests)
          if (&a != &b && precedes(a.queued, b.queued)) added |= add_edge(a.end, b.start);
    return added;
  }

  /// Returns whether the counter's signals are totally ordered, and its waits too.
  bool in_sequence(const Counter& counter) const {
    const auto total = [&](const Ids& ids) {
      return std::ranges::all_of(ids, [&](int id) { return ordered_with_all(id, ids); });
    };
    return total(counter.signals) && total(counter.waits);
  }

  /// The n-th wait follows the n-th signal.
  bool order_waits_in_sequence() {
    bool added = false;
    const auto earlier = [&](int a, int b) { return a != b && precedes(a, b); };
    for (Counter& counter : calls_.counters) {
      if (!in_sequence(counter)) continue;
      std::ranges::sort(counter.signals, earlier);
      std::ranges::sort(counter.waits, earlier);
      for (int n = counter.initial; n < length(counter.waits); ++n)
        added |= add_edge(counter.signals[n - counter.initial], counter.waits[n]);
    }
    return added;
  }

  Ids causes_of(const Counter& counter) const {
    Ids causes = counter.signals;
    for (const int signal : counter.signals)
      std::ranges::copy(calls_.events[signal].after, std::back_inserter(causes));
    for (const int id : order_)
      if (calls_.events[id].application != none) causes.push_back(id);
    return causes;
  }

  /// A wait follows a signal, the event before one, or the start of a call, if no execution has the
  /// wait return without it.
  bool order_waits_by_search() {
    std::vector<bool> contested(calls_.events.size());
    for (const Counter& counter : calls_.counters)
      for (const int wait : counter.waits) contested[wait] = !ordered_with_all(wait, counter.waits);
    const Interleavings interleavings(calls_, false, contested);
    bool added = false;
    for (const Counter& counter : calls_.counters) {
      if (counter.waits.empty() || in_sequence(counter)) continue;
      for (const int cause : causes_of(counter)) {
        std::vector<bool> runs(calls_.events.size());
        interleavings.explore(cause, [&](const Ids& order) {
          for (const int id : order) runs[id] = true;
        });
        for (const int wait : counter.waits)
          if (!runs[wait]) added |= add_edge(cause, wait);
      }
    }
    return added;
  }

  Calls& calls_;
  int words_;
  Ids order_;
  std::vector<std::uint64_t> bits_;
};

/// Runs the events in one order, and checks their accesses and the outputs.
class Evaluation {
 public:
  Evaluation(const mscclpp::Plan& plan, const Memory& memory, const Calls& calls)
      : plan_(plan), memory_(memory), calls_(calls), cells_(memory.cells()) {}

  Kinds errors(const Closure& closure) {
    for (const int id : closure.order()) {
      if (calls_.events[id].application != none) run_application(id);
      for (const Move& move : calls_.events[id].moves) run_move(id, move);
    }
    for (const Cell& cell : cells_)
      for (const Access& write : cell.writes)
        if (has_race(cell, write, closure)) return {FindingKind::race};
    return errors_;
  }

 private:
  /// A sum of the input cells, as a sorted list. It is {none} if any term is uninitialized.
  using Value = Ids;

  struct Access {
    int event = none;
    bool equal_packet = false;  ///< It stores the packet that its call has already put there.
  };

  struct Cell {
    int call = none;  ///< The call that wrote `value`.
    Value value{};
    Ids reads{};
    std::vector<Access> writes{};
  };

  bool has_race(const Cell& cell, const Access& write, const Closure& closure) const {
    const auto conflicts = [&](int read) {
      if (write.equal_packet && calls_.events[read].call == calls_.events[write.event].call)
        return false;
      return !closure.ordered(read, write.event);
    };
    return std::ranges::any_of(cell.reads, conflicts) ||
           std::ranges::any_of(cell.writes, [&](const Access& other) {
             return !closure.ordered(other.event, write.event);
           });
  }

  void run_move(int id, const Move& move) {
    const int call = calls_.events[id].call;
    Value sum;
    for (const int from : move.from) {
      Cell& cell = cells_[from];
      cell.reads.push_back(id);
      if (cell.call == call) {
        sum.insert(sum.end(), cell.value.begin(), cell.value.end());
      } else {
        sum.push_back(none);
        errors_.insert(FindingKind::uninitialized);
      }
    }
    std::ranges::sort(sum);
    if (sum[0] == none) sum = {none};
    for (const int to : move.to) {
      Cell& cell = cells_[to];
      cell.writes.push_back(
          {id, calls_.packet_cells[to] && cell.call == call && cell.value == sum});
      cell.call = call;
      cell.value = sum;
    }
  }

  /// Checks the output of the previous call, overwrites both buffers, and fills the input.
  void run_application(int id) {
    const Event& event = calls_.events[id];
    const Ids output = memory_.cells_of(event.application, BufferKind::output);
    for (int position = 0; position < length(output); ++position) {
      Cell& cell = cells_[output[position]];
      if (event.call > 0 &&
          (cell.call != event.call - 1 || cell.value != expected(event.application, position)))
        errors_.insert(FindingKind::wrong_result);
      cell.writes.push_back({id});
      cell.call = none;
    }
    for (const int input : memory_.cells_of(event.application, BufferKind::input)) {
      cells_[input].writes.push_back({id});
      cells_[input].call = event.call;
      cells_[input].value = {input};
    }
  }

  Value expected(int rank, int position) const {
    const int ranks = length(plan_.ranks);
    const int inputs = memory_.chunks(rank, BufferKind::input) * memory_.chunk_cells();
    const int part = inputs / ranks;
    const auto input = [&](int owner, int index) {
      return memory_.cell(owner, BufferKind::input, memory_.offset(owner, BufferKind::input)) +
             index;
    };
    if (plan_.collective == "allgather") return {input(position / inputs, position % inputs)};
    if (plan_.collective == "alltoall")
      return {input(position / part, rank * part + position % part)};
    Value sum(ranks);
    for (int owner = 0; owner < ranks; ++owner)
      sum[owner] =
          input(owner, plan_.collective == "allreduce" ? position : rank * part + position);
    return sum;
  }

  const mscclpp::Plan& plan_;
  const Memory& memory_;
  const Calls& calls_;
  std::vector<Cell> cells_;
  Kinds errors_;
};

Kinds errors_at(const mscclpp::Plan& plan, int chunk_bytes) {
  const Memory memory(plan, chunk_bytes);
  // With as many signals as waits, a later call cannot end a deadlock or start one.
  Calls one = CallBuilder(plan, memory).build(1);
  if (one.errors.contains(FindingKind::malformed)) return {FindingKind::malformed};
  if (can_deadlock(one)) one.errors.insert(FindingKind::deadlock);
  if (!one.errors.empty()) return one.errors;
  Calls calls = CallBuilder(plan, memory).build(plan.double_scratch ? 4 : 3);
  if (!calls.errors.empty()) return calls.errors;
  const Closure closure(calls);
  return Evaluation(plan, memory, calls).errors(closure);
}

}  // namespace
}  // namespace tutti::test::mscclpp_model

namespace tutti::test {

std::set<FindingKind> model_errors(const mscclpp::Plan& plan) {
  const BufferKind counted =
      plan.collective == "allgather" ? BufferKind::output : BufferKind::input;
  const int step = plan.ranks[0].declared(counted) * plan.alignment;
  const int smallest = std::max(1, static_cast<int>((plan.min_message_size + step - 1) / step));
  std::set<FindingKind> errors;
  for (const int extra : {0, 1, 2, 3, 4, 5, 6, 8, 11, 12}) {
    const int units = smallest + extra;
    if (units * step <= plan.max_message_size)
      errors.merge(mscclpp_model::errors_at(plan, units * plan.alignment));
  }
  return errors;
}

}  // namespace tutti::test
