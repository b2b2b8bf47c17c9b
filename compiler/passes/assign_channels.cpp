#include <tutti/compiler/passes/assign_channels.h>

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

namespace tutti {
namespace {

/// One side of an operation on which the user named a block.
struct NamedEnd {
  const Operation* op;
  bool sends;

  int rank() const { return sends ? op->from.rank : op->to.rank; }
  int peer() const { return sends ? op->to.rank : op->from.rank; }
  int label() const { return (sends ? op->send_block : op->recv_block).value_or(none); }
  std::string block() const { return fmt::format("block {} of rank {}", label(), rank()); }
  std::string_view verb() const { return sends ? "send to" : "receive from"; }
};

/// Named blocks that exchange messages with each other must be on one channel: they form a group.
/// Every instance has the same hints, so they are settled once.
class NamedBlocks {
 public:
  explicit NamedBlocks(const ChunkGraph& graph) {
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
    // Those that have no choice go first.
    for (const Group& group : groups_)
      if (group.pinned_by != nullptr) occupy(group);
    for (Group& group : groups_) {
      if (group.pinned_by != nullptr) continue;
      while (!is_free(group)) ++group.channel;
      occupy(group);
    }
  }

  std::optional<int> channel_of(const Operation& op) {
    if (!op.send_block && !op.recv_block) return std::nullopt;
    return groups_[group_of({&op, op.send_block.has_value()})].channel;
  }

 private:
  struct Group {
    std::vector<NamedEnd> ends;
    const Operation* pinned_by = nullptr;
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

  void add(NamedEnd end) {
    ends_.push_back(end);
    if (numbers_.try_emplace({end.rank(), end.label()}, length(parents_)).second)
      parents_.push_back(length(parents_));
    if (end.op->is_local()) return;
    const NamedEnd first =
        first_uses_.try_emplace({end.rank(), end.label(), end.sends}, end).first->second;
    if (first.peer() != end.peer())
      fail(*end.op, fmt::format("{} cannot {} rank {}", end.block(), end.verb(), end.peer()),
           *first.op, fmt::format("it is told here to {} rank {}", end.verb(), first.peer()),
           "a block has one peer each way: name another block, or none");
  }

  int group_of(NamedEnd end) {
    int block = numbers_.at({end.rank(), end.label()});
    while (parents_[block] != block) block = parents_[block] = parents_[parents_[block]];
    return block;
  }

  static void pin(Group& group, NamedEnd end) {
    const int channel = end.op->channel.value_or(0);
    if (group.pinned_by != nullptr && group.channel != channel)
      fail(*end.op, fmt::format("{} cannot be on channel {}", end.block(), channel),
           *group.pinned_by,
           fmt::format("this puts it, or a block that it exchanges with, on channel {}",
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

  void occupy(const Group& group) {
    for (const NamedEnd& end : group.ends) {
      const NamedEnd owner =
          owners_.try_emplace({end.rank(), end.peer(), group.channel, end.sends}, end)
              .first->second;
      if (owner.label() != end.label())
        fail(*end.op,
             fmt::format("{} cannot {} rank {} on channel {}", end.block(), end.verb(), end.peer(),
                         group.channel),
             *owner.op, fmt::format("block {} does that here", owner.label()),
             "a connection has one block at each end: use another channel, or the same blocks");
    }
  }

  std::vector<NamedEnd> ends_;
  std::map<std::pair<int, int>, int> numbers_;                 // by rank and label
  std::map<std::tuple<int, int, bool>, NamedEnd> first_uses_;  // and by direction
  std::vector<int> parents_;                                   // a union-find forest
  std::vector<Group> groups_;                                  // by the block at the root
  std::map<ConnectionEnd, NamedEnd> owners_;
};

}  // namespace

void assign_channels(InstructionGraph& graph) {
  NamedBlocks named(graph.source);
  for (int number = 0; number < length(graph.tasks); ++number) {
    const Operation& op = graph.operation(number);
    Task& task = graph.tasks[number];
    const auto hint = of_instance(graph.source, op, op.channel ? op.channel : named.channel_of(op));
    if (hint)
      task.channel = *hint;
    else if (task.forwards != none)
      task.channel = graph.tasks[task.forwards].channel;
    else if (!op.is_local())
      task.channel = op.instance;
  }
}

}  // namespace tutti
