#include <tutti/compiler/verify/mscclpp/resolved_plan.h>
#include <tutti/compiler/verify/mscclpp/well_formed.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>

namespace tutti::mscclpp {
namespace {

/// Resolves the operations of a plan that has passed check_well_formed.
class Resolver {
 public:
  Resolver(const Plan& plan, Findings& findings)
      : plan_(plan), findings_(findings), result_{.plan = &plan} {}

  ResolvedPlan run() && {
    for (rank_ = 0; rank_ < length(plan_.ranks); ++rank_) {
      first_port_ = result_.ports;
      result_.ports += length(rank().peers[ChannelType::port]);
      first_semaphore_ = length(result_.counters);
      for (int id = 0; const int initial : rank().semaphores)
        result_.counters.push_back({initial, fmt::format("semaphore {} of rank {}", id++, rank_)});
      barriers_.clear();
      number_channels();
      for (int id = 0; id < length(rank().blocks); ++id) resolve_block(id);
    }
    return std::move(result_);
  }

 private:
  /// Where the executor counts a range's index from. In place, the larger buffer is the allocation.
  enum class Addressing : std::uint8_t {
    local,      // From the buffer's start.
    remote,     // From this rank's offset in the allocation of a peer.
    no_offset,  // From the start of the allocation, as for the source of a port or a get.
  };

  const Rank& rank() const { return plan_.ranks[rank_]; }
  const Operation& op() const { return *instruction_.op; }

  void number_channels() {
    for (const ChannelType type : channel_types) {
      std::map<int, int> counts;
      channel_ordinals_[type].clear();
      for (const int peer : rank().peers[type]) channel_ordinals_[type].push_back(counts[peer]++);
    }
  }

  void resolve_block(int id) {
    block_ = &rank().blocks[id];
    result_.blocks.push_back({rank_, id});
    const Operation* pipeline = nullptr;
    for (const Operation& operation : block_->ops) {
      if (pipeline != nullptr && &operation - pipeline > pipeline->pipeline_ops) pipeline = nullptr;
      instruction_ = {.op = &operation, .pipeline = pipeline, .block = length(result_.blocks) - 1};
      resolve_operation();
      result_.blocks.back().instructions.push_back(std::move(instruction_));
      if (operation.type == OpType::pipeline) pipeline = &operation;
    }
  }

  void resolve_operation() {
    using enum OpType;
    const OpType type = op().type;
    if (type == barrier) return resolve_barrier();
    if (type == sem_acquire || type == sem_release) return resolve_semaphores();
    if (type == flush) return resolve_flush();
    if (type == signal || type == rlxsignal || type == wait || type == rlxwait)
      return resolve_signals(type == wait || type == rlxwait);
    if (!moves_data(type)) return;
    if (uses_port(op())) return resolve_port_requests();
    if (type == get) return resolve_get();
    if (pairs_ranges(type)) return resolve_puts();

    Move move{.chunks = op().sources[0].size};
    for (int k = 0; k < length(op().sources); ++k)
      append(move.sources, op().sources[k], is_packet_source(op(), k));
    for (int k = 0; k < length(op().destinations); ++k)
      append(move.targets, op().destinations[k], is_packet_destination(op(), k));
    // A reduction of packets adds its plain source last.
    if (uses_packets(type)) std::ranges::rotate(move.sources, move.sources.begin() + 1);
    instruction_.moves.push_back(std::move(move));
  }

  void resolve_barrier() {
    if (op().barrier_blocks == 1) return;
    const auto [entry, is_new] = barriers_.try_emplace(op().barrier_id, length(result_.barriers));
    if (is_new) result_.barriers.emplace_back();
    instruction_.barrier = entry->second;
    std::vector<int>& blocks = result_.barriers[entry->second].blocks;
    if (blocks.empty() || blocks.back() != instruction_.block) blocks.push_back(instruction_.block);
  }

  void resolve_semaphores() {
    for (const int id : op().semaphore_ids) {
      Entry& entry = instruction_.entries.emplace_back();
      (op().type == OpType::sem_acquire ? entry.waits_on : entry.signals) = first_semaphore_ + id;
    }
  }

  /// Returns the index among the rank's channels of entry `k` of the operation.
  int channel_of(int k) const {
    return block_->channel_ids[op().channel_type][op().channel_ids[k]];
  }

  /// Returns the counter at this rank's end of a channel if `is_own`, and else at the far end.
  int counter_of(int channel, bool is_own) {
    const ChannelType type = op().channel_type;
    const int peer = rank().peers[type][channel];
    const int ordinal = channel_ordinals_[type][channel];
    const auto [from, to] = is_own ? std::pair(peer, rank_) : std::pair(rank_, peer);
    const auto [entry, is_new] =
        channel_counters_.try_emplace({type, from, to, ordinal}, length(result_.counters));
    if (is_new)
      result_.counters.push_back(
          {0, fmt::format("{} channel {} from rank {} to rank {}", name(type), ordinal, from, to)});
    return entry->second;
  }

  void resolve_signals(bool is_wait) {
    for (int k = 0; k < length(op().channel_ids); ++k) {
      Entry& entry = instruction_.entries.emplace_back();
      (is_wait ? entry.waits_on : entry.signals) = counter_of(channel_of(k), is_wait);
      if (!is_wait && op().channel_type == ChannelType::port)
        entry.port = first_port_ + channel_of(k);
    }
  }

  void resolve_flush() {
    for (int k = 0; k < length(op().destinations); ++k)
      instruction_.entries.push_back({.port = first_port_ + channel_of(k), .flushes = true});
    if (op().destinations.size() < op().channel_ids.size())
      warn(
          "a flush serves only as many channels as it has entries in dst_buff, so it may do "
          "nothing",
          "end the port's puts with pwsf");
  }

  void resolve_port_requests() {
    const OpType type = op().type;
    const bool is_packets = uses_packets(type);
    if (type == OpType::rppkt) {
      Move& poll = instruction_.moves.emplace_back(Move{.chunks = op().sources[0].size});
      append(poll.sources, op().sources[0], /*is_packets=*/true);
    }
    if (type == OpType::ppkt)
      warn("a ppkt on a port reads the scratch of the first plan that the executor set up",
           "use rppkt, or run no other plan before this one");
    for (int k = 0; k < length(op().destinations); ++k) {
      const Range& source = op().sources[type == OpType::rppkt ? 0 : k];
      Move move{
          .sources = {locate(rank_, source.buffer, source, Addressing::no_offset, is_packets)},
          .chunks = source.size};
      append(move.targets, op().destinations[k], is_packets);
      const bool signals = type == OpType::pws || type == OpType::pwsf;
      instruction_.entries.push_back(
          {.port = first_port_ + channel_of(k),
           .move = std::move(move),
           .signals = signals ? counter_of(channel_of(k), /*is_own=*/false) : none,
           .flushes = type == OpType::pwsf});
    }
  }

  void resolve_puts() {
    for (int k = 0; k < length(op().destinations); ++k) {
      Range source = op().sources[k];
      if (std::exchange(source.buffer, op().sources[0].buffer) != op().sources[0].buffer)
        warn("over memory, a put reads every source from the buffer that its first source names",
             "give each source buffer a put of its own");
      Move& move = instruction_.moves.emplace_back(Move{.chunks = source.size});
      append(move.sources, source, /*is_packets=*/false);
      append(move.targets, op().destinations[k], uses_packets(op().type));
    }
  }

  /// The executor applies each side's offset to the other side's buffer. The remote side's offset
  /// includes this rank's offset in its allocation.
  void resolve_get() {
    for (int k = 0; k < length(op().sources); ++k) {
      Range from = op().sources[k];
      Range to = op().destinations[k];
      const RemoteBuffer& remote = remote_buffer_of(rank(), *block_, op(), from);
      if (from.index != to.index)
        warn(
            "a get swaps its offsets: it reads the peer at the destination's index, and writes at "
            "the source's",
            "use equal indices, or have the peer put the data");
      std::swap(from.index, to.index);
      to.index += result_.locate(rank_, remote.buffer, 0).chunk;
      instruction_.moves.push_back(
          {{locate(remote.rank, remote.buffer, from, Addressing::no_offset, false)},
           {locate(rank_, to.buffer, to, Addressing::local, false)},
           from.size});
    }
  }

  /// Appends the range's location or, for a switch range, its location on each rank of the group.
  void append(std::vector<Location>& locations, const Range& range, bool is_packets) {
    if (range.kind == Range::Kind::local) {
      locations.push_back(locate(rank_, range.buffer, range, Addressing::local, is_packets));
    } else if (range.kind == Range::Kind::remote) {
      const RemoteBuffer& remote = remote_buffer_of(rank(), *block_, op(), range);
      locations.push_back(
          locate(remote.rank, remote.buffer, range, Addressing::remote, is_packets));
    } else {
      const SwitchChannel& channel =
          rank().switch_channels[block_->channel_ids[ChannelType::nvswitch][range.id]];
      for (const int member : channel.ranks)
        locations.push_back(locate(member, channel.buffer, range, Addressing::remote, is_packets));
    }
  }

  Location locate(int owner, BufferKind buffer, const Range& range, Addressing addressing,
                  bool is_packets) {
    check_bounds(owner, buffer, range, is_packets);
    if (buffer == BufferKind::scratch)
      return {owner, is_packets ? Space::packets : Space::scratch, range.index,
              plan_.double_scratch && (is_packets || addressing == Addressing::local)};

    const Location start = result_.locate(rank_, buffer, 0);
    const Location location{owner, start.space,
                            range.index + (addressing == Addressing::no_offset ? 0 : start.chunk)};
    if (location.chunk != result_.locate(owner, buffer, range.index).chunk)
      warn(fmt::format(
               "in place, the executor misplaces the {} in a remote range or a port's source",
               name(buffer)),
           "name the same chunks in the larger buffer");
    if (plan_.reuse_resources && addressing != Addressing::local)
      warn(
          "with reuse_resources, a remote range or a port's source in the input or output refers "
          "to "
          "the buffers of the first call",
          "pass the same buffers to every call, or go through scratch");
    return location;
  }

  void check_bounds(int owner, BufferKind buffer, const Range& range, bool is_packets) {
    int chunks = plan_.ranks[owner].declared(buffer);
    if (is_packets && (buffer != BufferKind::scratch || plan_.protocol != Protocol::ll))
      return fail(
          buffer != BufferKind::scratch
              ? fmt::format("has packets in the {}, but they must be in scratch", name(buffer))
              : R"(has packets, which need "protocol": "LL")");
    if (buffer == BufferKind::scratch && plan_.protocol == Protocol::ll && !is_packets) chunks *= 2;
    if (range.index + range.size > chunks)
      fail(fmt::format("accesses {} of rank {}, which has {}",
                       format_range(name(buffer), range.index, range.size), owner,
                       pluralize(chunks, "chunk")));
  }

  void fail(const std::string& problem) {
    findings_.error(FindingKind::malformed, op().line,
                    result_.describe(instruction_) + " " + problem);
  }

  void warn(std::string message, std::string help) {
    findings_.add(FindingKind::hazard,
                  {.severity = Severity::warning,
                   .place = findings_.location(op().line),
                   .message = std::move(message),
                   .notes = {{findings_.location(op().line),
                              "the first one is " + result_.describe(instruction_)}},
                   .help = std::move(help)});
  }

  const Plan& plan_;
  Findings& findings_;
  ResolvedPlan result_;
  std::map<std::tuple<ChannelType, int, int, int>, int> channel_counters_;

  // The rank, block and operation that are being resolved.
  int rank_ = 0;
  int first_port_ = 0;
  int first_semaphore_ = 0;
  std::map<int, int> barriers_;  // Keyed by `barrier_id`.
  // For each channel, the number of earlier ones to the same peer.
  PerChannelType<std::vector<int>> channel_ordinals_;
  const Block* block_ = nullptr;
  Instruction instruction_;
};

}  // namespace

Location ResolvedPlan::locate(int rank, BufferKind buffer, int index) const {
  if (!plan->in_place || buffer == BufferKind::scratch)
    return {rank, static_cast<Space>(buffer), index};
  const auto [inputs, outputs, scratch] = plan->ranks[rank].chunks;
  const int own = plan->ranks[rank].declared(buffer);
  return {rank, outputs > inputs ? Space::output : Space::input,
          index + (own < std::max(inputs, outputs) ? rank * own : 0)};
}

std::string ResolvedPlan::describe(const Instruction& instruction) const {
  const ResolvedBlock& block = blocks[instruction.block];
  return describe_operation(*plan, block.rank, block.id, *instruction.op);
}

std::string describe(const Location& location) {
  constexpr std::array<std::string_view, 4> names{"input", "output", "scratch", "packets"};
  return fmt::format("{}[{}] of rank {}", names[static_cast<int>(location.space)], location.chunk,
                     location.rank);
}

ResolvedPlan resolve(const Plan& plan, Findings& findings) {
  check_well_formed(plan, findings);
  return findings.failed() ? ResolvedPlan() : Resolver(plan, findings).run();
}

}  // namespace tutti::mscclpp
