#include <tutti/compiler/passes/assign_channels.h>

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

namespace tutti {
namespace {

/// The sending or receiving end of an operation, with the block that the user named for that end.
struct NamedEnd {
  const Operation* op;
  bool sends;

  int rank() const { return sends ? op->from.rank : op->to.rank; }
  int peer() const { return sends ? op->to.rank : op->from.rank; }
  /// Returns the block number in the user's hint for this end, or `none` if there is no hint.
  int label() const { return (sends ? op->send_block : op->recv_block).value_or(none); }
  std::string block() const { return fmt::format("block {} of rank {}", label(), rank()); }
  std::string_view verb() const { return sends ? "send to" : "receive from"; }
};

/// Chooses a channel for each named block. Named blocks that exchange messages must be on the same
/// channel, so union-find merges them into groups. A group with a channel hint is pinned to that
/// channel. Every other group takes the lowest channel on which its connections are free. All
/// instances have the same hints, so one solution serves them all.
class NamedBlockChannels {
 public:
  explicit NamedBlockChannels(const ChunkGraph& graph) {
    for (const Operation& op : graph.operations) {
      for (const bool sends : {true, false})
        if (const NamedEnd end{&op, sends}; end.label() != none) add(end);
      if (op.send_block && op.recv_block) parents_[group_of({&op, true})] = group_of({&op, false});
    }
    groups_.resize(parents_.size());
    for (const NamedEnd& end : ends_) {
      Group& group = groups_[group_of(end)];
      if (!end.op->is_local()) group.ends.push_back(end);
      if (end.op->channel) pin(group, end);
    }
    // Pinned groups go first, because they have no choice of channel.
    for (const Group& group : groups_)
      if (group.pinned_by != nullptr) occupy(group);
    for (Group& group : groups_) {
      if (group.pinned_by != nullptr) continue;
      while (!is_free(group)) ++group.channel;
      occupy(group);
    }
  }

  /// Returns the channel of the operation's named block, or nullopt if it names none.
  std::optional<int> channel_of(const Operation& op) {
    if (!op.send_block && !op.recv_block) return std::nullopt;
    return groups_[group_of({&op, op.send_block.has_value()})].channel;
  }

 private:
  struct Group {
    std::vector<NamedEnd> ends;            // The ends of the group's transfers.
    const Operation* pinned_by = nullptr;  // The first operation with a channel hint, if any.
    int channel = 0;
  };

  using ConnectionEnd = std::tuple<int, int, int, bool>;  // rank, peer, channel, sends

  [[noreturn]] static void fail(const Operation& op, std::string message, const Operation& other,
                                std::string note, std::string help) {
    throw ProgramError(Diagnostic{.place = to_file_location(op.where),
                                  .message = std::move(message),
                                  .notes = {{to_file_location(other.where), std::move(note)}},
                                  .help = std::move(help)});
  }

  /// Registers the end's block. Throws if that block already has another peer in this direction.
  void add(NamedEnd end) {
    ends_.push_back(end);
    if (block_indices_.try_emplace({end.rank(), end.label()}, length(parents_)).second)
      parents_.push_back(length(parents_));
    if (end.op->is_local()) return;
    const NamedEnd first =
        first_uses_.try_emplace({end.rank(), end.label(), end.sends}, end).first->second;
    if (first.peer() != end.peer())
      fail(*end.op, fmt::format("{} cannot {} rank {}", end.block(), end.verb(), end.peer()),
           *first.op, fmt::format("this hint makes the block {} rank {}", end.verb(), first.peer()),
           "a block has one peer in each direction: name another block, or none");
  }

  /// Returns the root of the block's group (union-find with path halving).
  int group_of(NamedEnd end) {
    int block = block_indices_.at({end.rank(), end.label()});
    while (parents_[block] != block) block = parents_[block] = parents_[parents_[block]];
    return block;
  }

  static void pin(Group& group, NamedEnd end) {
    const int channel = end.op->channel.value_or(0);
    if (group.pinned_by != nullptr && group.channel != channel)
      fail(*end.op, fmt::format("{} cannot be on channel {}", end.block(), channel),
           *group.pinned_by,
           fmt::format("this hint puts the block, or a block connected to it, on channel {}",
                       group.channel),
           "a block has one channel: name another block, or leave the channel unset");
    if (group.pinned_by == nullptr) group.pinned_by = end.op;
    group.channel = channel;
  }

  bool is_free(const Group& group) const {
    return std::ranges::none_of(group.ends, [&](const NamedEnd& end) {
      return owners_.contains({end.rank(), end.peer(), group.channel, end.sends});
    });
  }

  /// Claims the group's connections. Throws if another named block already owns one.
  void occupy(const Group& group) {
    for (const NamedEnd& end : group.ends) {
      const NamedEnd owner =
          owners_.try_emplace({end.rank(), end.peer(), group.channel, end.sends}, end)
              .first->second;
      if (owner.label() != end.label())
        fail(*end.op,
             fmt::format("{} cannot {} rank {} on channel {}", end.block(), end.verb(), end.peer(),
                         group.channel),
             *owner.op, fmt::format("this hint gives that connection to block {}", owner.label()),
             "a connection has one block at each end: use another channel, or the same blocks");
    }
  }

  std::vector<NamedEnd> ends_;
  // Keyed by rank and label: the block's index in `parents_`.
  std::map<std::pair<int, int>, int> block_indices_;
  // Keyed by rank, label and direction: the first transfer, which fixes the block's peer.
  std::map<std::tuple<int, int, bool>, NamedEnd> first_uses_;
  std::vector<int> parents_;   // The union-find forest.
  std::vector<Group> groups_;  // Indexed by the root block.
  std::map<ConnectionEnd, NamedEnd> owners_;
};

}  // namespace

void assign_channels(InstructionGraph& graph) {
  NamedBlockChannels named(graph.source);
  for (int op_id = 0; op_id < length(graph.op_infos); ++op_id) {
    const Operation& op = graph.operation(op_id);
    OperationInfo& info = graph.op_infos[op_id];
    const auto hint =
        hint_for_instance(graph.source, op, op.channel ? op.channel : named.channel_of(op));
    if (hint)
      info.channel = *hint;
    else if (info.forwarded_op != none)
      info.channel = graph.op_infos[info.forwarded_op].channel;
    else if (!op.is_local())
      info.channel = op.instance;
  }
}

}  // namespace tutti
