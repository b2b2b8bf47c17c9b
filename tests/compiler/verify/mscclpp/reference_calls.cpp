#include <tutti/tests/compiler/verify/mscclpp/reference_calls.h>

#include <functional>
#include <span>
#include <tuple>

namespace tutti::test::mscclpp_model {
namespace {

using mscclpp::ChannelType;
using mscclpp::Operation;
using mscclpp::OpType;
using mscclpp::Range;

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

}  // namespace

Calls build_calls(const mscclpp::Plan& plan, const Memory& memory, int calls) {
  return CallBuilder(plan, memory).build(calls);
}

}  // namespace tutti::test::mscclpp_model
