#include <tutti/compiler/verify/mscclpp/well_formed.h>
#include <tutti/dsl/support/text.h>

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

namespace tutti::mscclpp {
namespace {

/// The ranges that an operation takes, with a letter for each: `l` is local, `r` is remote and `s`
/// is on a switch. A capital stands for packets. A letter before `*` may repeat, or be absent.
struct Signature {
  std::string_view sources;
  std::string_view destinations;
};

Signature signature_of(const Operation& op) {
  using enum OpType;
  switch (op.type) {  // clang-format off
    case copy:      return {"l", "l"};
    case put:
    case pws:
    case pwsf:      return {"ll*", "rr*"};
    case get:       return {"rr*", "ll*"};
    case re:        return {"ll*", "l"};
    case res:       return {"ll*", "lr*"};
    case rre:       return {"lr*", "l"};
    case rres:      return {"lr*", "lr*"};
    case glres:     return {"s", "s"};
    case gstore:    return {"l", "s"};
    case cpkt:      return {"l", "L"};
    case upkt:      return {"L", "l"};
    case ppkt:      return {op.channel_type == ChannelType::port ? "LL*" : "ll*", "RR*"};
    case rppkt:     return {"L", "RR*"};
    case repkt:     return {"lL*", "l"};
    case respkt:    return {"lL*", "lR*"};
    case recpkt:    return {"lL*", "lL"};
    case recspkt:   return {"lL*", "lLR*"};
    case gstorepkt: return {"L", "S"};
    default:        return {};
  }  // clang-format on
}

int required_ranges(std::string_view pattern) {
  return length(pattern) - (pattern.ends_with('*') ? 2 : 0);
}

char letter_at(std::string_view pattern, int k) {
  return pattern[std::min(k, length(pattern) - (pattern.ends_with('*') ? 2 : 1))];
}

class StructureChecker {
 public:
  StructureChecker(const Plan& plan, Findings& findings) : plan_(plan), findings_(findings) {}

  void run() {
    for (rank_ = 0; rank_ < length(plan_.ranks); ++rank_) {
      check_peers();
      if (rank().blocks.empty())
        fail(rank().line,
             fmt::format("rank {} has no thread block, so its kernel cannot be launched", rank_));
      for (block_ = 0; block_ < length(rank().blocks); ++block_) check_block_lists();
    }
    if (findings_.failed()) return;
    check_switch_groups();
    for (rank_ = 0; rank_ < length(plan_.ranks); ++rank_)
      for (block_ = 0; block_ < length(rank().blocks); ++block_)
        for (const Operation& op : block().ops)
          if (const std::string problem = find_problem(op); !problem.empty())
            fail(op.line, describe_operation(plan_, rank_, block_, op) + " " + problem);
  }

 private:
  const Rank& rank() const { return plan_.ranks[rank_]; }
  const Block& block() const { return rank().blocks[block_]; }

  void fail(int line, std::string message) {
    findings_.error(FindingKind::malformed, line, std::move(message));
  }

  void check_peers() {
    const auto check = [&](int peer, std::string_view what, bool may_be_own) {
      if (peer >= length(plan_.ranks) || (peer == rank_ && !may_be_own))
        fail(rank().line, fmt::format("{} of rank {} names rank {}, which is not one of its peers",
                                      what, rank_, peer));
    };
    for (const ChannelType type : channel_types)
      for (const int peer : rank().peers[type]) check(peer, "a channel", false);
    for (const RemoteBuffer& buffer : rank().remote_buffers)
      check(buffer.rank, "a remote buffer", false);
    for (const SwitchChannel& channel : rank().switch_channels) {
      for (const int member : channel.ranks) check(member, "a switch channel", true);
      const std::set members(channel.ranks.begin(), channel.ranks.end());
      if (!members.contains(rank_) || members.size() != channel.ranks.size())
        fail(rank().line,
             fmt::format("a switch channel of rank {} must list that rank, and no rank twice",
                         rank_));
    }
  }

  /// A group's first rank sets each switch channel up with the others, in the order of its list.
  void check_switch_groups() {
    using Channels = std::vector<std::pair<BufferKind, std::vector<int>>>;
    std::map<std::pair<int, int>, std::array<Channels, 2>>
        lists;  // Keyed by first rank and member.
    for (int id = 0; id < length(plan_.ranks); ++id)
      for (const auto& [buffer, ranks] : plan_.ranks[id].switch_channels)
        for (const int member : ranks)
          if (member != ranks[0] && (id == member || id == ranks[0]))
            lists[{ranks[0], member}][id == member ? 1 : 0].emplace_back(buffer, ranks);
    for (const auto& [pair, channels] : lists)
      if (channels[0] != channels[1])
        fail(plan_.ranks[pair.second].line,
             fmt::format(
                 "ranks {} and {} must list the switch channels that they share in the same order",
                 pair.first, pair.second));
  }

  void check_block_lists() {
    const auto report = [&](const std::string& problem) {
      fail(block().line, fmt::format("rank {}, block {} {}", rank_, block_, problem));
    };
    for (const ChannelType type : channel_types) {
      const int channels = type == ChannelType::nvswitch ? length(rank().switch_channels)
                                                         : length(rank().peers[type]);
      for (const int id : block().channel_ids[type])
        if (id >= channels)
          report(fmt::format("lists {} channel {}, but the rank has {}", name(type), id, channels));
      for (const int id : block().remote_buffer_ids[type])
        if (id >= length(rank().remote_buffers))
          report(fmt::format("lists remote buffer {}, but the rank has {}", id,
                             rank().remote_buffers.size()));
        else if (std::ranges::count(rank().remote_buffers[id].access_types, type) == 0)
          report(fmt::format("lists remote buffer {} for {} access, which it does not allow", id,
                             name(type)));
    }
  }

  /// Each of the functions below returns what is wrong with the operation, or "".
  std::string find_problem(const Operation& op) const {
    using enum OpType;
    if (moves_data(op.type)) return find_data_problem(op);
    for (const int id : op.semaphore_ids)
      if (id >= length(rank().semaphores))
        return fmt::format("names semaphore {}, but the rank has {}", id, rank().semaphores.size());
    if (op.type == pipeline && op.unit_size % 16 != 0)
      return fmt::format("has a unit_size of {}, which is not a multiple of 16", op.unit_size);
    if (op.type == flush &&
        (op.channel_type != ChannelType::port || op.destinations.size() > op.channel_ids.size()))
      return "needs a port channel for each entry of dst_buff";
    const bool uses_channels = op.type >= signal && op.type <= flush;
    return uses_channels ? find_channel_problem(op) : "";
  }

  std::string find_channel_problem(const Operation& op) const {
    if (op.channel_type != ChannelType::memory && op.channel_type != ChannelType::port)
      return R"(needs a channel_type of "memory" or "port")";
    const int channels = length(block().channel_ids[op.channel_type]);
    for (const int id : op.channel_ids)
      if (id >= channels)
        return fmt::format("names {} channel {}, but the block lists {}", name(op.channel_type), id,
                           channels);
    return "";
  }

  std::string find_data_problem(const Operation& op) const {
    const Signature signature = signature_of(op);
    for (const std::string& problem :
         {find_ranges_problem(op, "src_buff", op.sources, signature.sources),
          find_ranges_problem(op, "dst_buff", op.destinations, signature.destinations)})
      if (!problem.empty()) return problem;
    if (pairs_ranges(op.type) && op.sources.size() != op.destinations.size())
      return fmt::format("has {} but {}", pluralize(length(op.sources), "source"),
                         pluralize(length(op.destinations), "destination"));
    for (int k = 0; k < length(op.sources) + length(op.destinations); ++k) {
      const int other = k - length(op.sources);
      const int size = other < 0 ? op.sources[k].size : op.destinations[other].size;
      const int expected = op.sources[pairs_ranges(op.type) ? k % length(op.sources) : 0].size;
      if (size != expected)
        return fmt::format("has ranges of unequal sizes, {} and {} chunks", expected, size);
    }
    if (uses_port(op)) return find_port_problem(op);
    // The kernel rounds an offset down to its unit.
    if (const int unit = uses_packets(op.type) ? 8 : 16; plan_.alignment % unit != 0)
      return fmt::format("moves units of {} bytes, but buffer_alignment is {}", unit,
                         plan_.alignment);
    return "";
  }

  std::string find_ranges_problem(const Operation& op, std::string_view key,
                                  const std::vector<Range>& ranges,
                                  std::string_view pattern) const {
    constexpr std::array<std::string_view, 3> keys{"type", "buffer_id", "switch_channel_id"};
    const int required = required_ranges(pattern);
    if (length(ranges) < required || (length(ranges) > required && !pattern.ends_with('*')))
      return fmt::format("has {} in {}, but needs {}{}", pluralize(length(ranges), "range"), key,
                         pattern.ends_with('*') ? "at least " : "", required);
    for (int k = 0; k < length(ranges); ++k) {
      const auto kind = std::string_view("lrsLRS").find(letter_at(pattern, k)) % 3;
      if (ranges[k].kind != static_cast<Range::Kind>(kind))
        return fmt::format(R"(needs a "{}" in {}[{}])", keys[kind], key, k);
      if (std::string problem = find_id_problem(op, ranges[k]); !problem.empty()) return problem;
    }
    return "";
  }

  std::string find_id_problem(const Operation& op, const Range& range) const {
    if (range.kind == Range::Kind::local) return "";
    if (range.kind == Range::Kind::nvswitch) {
      const int channels = length(block().channel_ids[ChannelType::nvswitch]);
      return range.id < channels ? ""
                                 : fmt::format("names switch channel {}, but the block lists {}",
                                               range.id, channels);
    }
    if (op.channel_type != ChannelType::memory && !uses_port(op))
      return R"(has a remote range, so it needs a channel_type of "memory", or "port" for a put)";
    const int buffers = length(block().remote_buffer_ids[op.channel_type]);
    return range.id < buffers
               ? ""
               : fmt::format("names remote buffer {}, but the block lists {} for {} access",
                             range.id, buffers, name(op.channel_type));
  }

  std::string find_port_problem(const Operation& op) const {
    if (op.channel_ids.size() < op.destinations.size())
      return "needs an entry in channel_ids for each destination";
    if (std::string problem = find_channel_problem(op); !problem.empty()) return problem;
    for (int k = 0; k < length(op.destinations); ++k) {
      const int channel = block().channel_ids[ChannelType::port][op.channel_ids[k]];
      const int peer = rank().peers[ChannelType::port][channel];
      const int owner = remote_buffer_of(rank(), block(), op, op.destinations[k]).rank;
      if (peer != owner)
        return fmt::format("writes a buffer of rank {} through a port to rank {}", owner, peer);
    }
    return "";
  }

  const Plan& plan_;
  Findings& findings_;
  int rank_ = 0;
  int block_ = 0;
};

}  // namespace

void check_well_formed(const Plan& plan, Findings& findings) {
  StructureChecker(plan, findings).run();
}

bool pairs_ranges(OpType type) {
  using enum OpType;
  return type == put || type == pws || type == pwsf || type == get || type == ppkt;
}

bool uses_port(const Operation& op) {
  return op.channel_type == ChannelType::port && op.type != OpType::get &&
         (pairs_ranges(op.type) || op.type == OpType::rppkt);
}

bool is_packet_source(const Operation& op, int k) {
  return letter_at(signature_of(op).sources, k) <= 'Z';
}

bool is_packet_destination(const Operation& op, int k) {
  return letter_at(signature_of(op).destinations, k) <= 'Z';
}

const RemoteBuffer& remote_buffer_of(const Rank& rank, const Block& block, const Operation& op,
                                     const Range& range) {
  return rank.remote_buffers[block.remote_buffer_ids[op.channel_type][range.id]];
}

std::string describe_operation(const Plan& plan, int rank, int block, const Operation& op) {
  const Operation* outer = plan.ranks[rank].blocks[block].ops.data();
  int position = 0;
  for (; outer + outer->pipeline_ops < &op; outer += 1 + outer->pipeline_ops) ++position;
  return fmt::format("rank {}, block {}, operation {}{} ({})", rank, block, position,
                     outer == &op ? "" : fmt::format(".{}", &op - outer - 1), name(op.type));
}

}  // namespace tutti::mscclpp
