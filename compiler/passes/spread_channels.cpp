#include <tutti/compiler/passes/spread_channels.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

namespace tutti {
namespace {

class Spreader {
 public:
  Spreader(InstructionGraph& graph, int max_peers, int capacity)
      : graph_(graph), max_peers_(max_peers), capacity_(capacity) {
    for (const Task& task : graph.tasks) {
      asked_.push_back(task.channel);
      next_channel_ = std::max(next_channel_, task.channel + 1);
    }
  }

  void spread() {
    for (const bool named : {true, false})
      for (int task = 0; task < length(graph_.tasks); ++task) {
        const Operation& op = graph_.operation(task);
        if (op.is_local() || named != (op.send_block || op.recv_block)) continue;
        occupy(op, graph_.tasks[task].channel = named ? asked_[task] : choose(task));
      }
  }

 private:
  int choose(int task) {
    const Operation& op = graph_.operation(task);
    if (const int forwarded = graph_.tasks[task].forwards;
        forwarded != none && asked_[forwarded] == asked_[task] &&
        has_room(op, graph_.tasks[forwarded].channel))
      return graph_.tasks[forwarded].channel;

    std::vector<int>& family = families_.try_emplace(asked_[task], 1, asked_[task]).first->second;
    // Where the two are peers already, this may need no new block.
    for (const bool only_peers : {true, false})
      for (const int channel : family)
        if (has_room(op, channel) &&
            (!only_peers || peers_[{op.from.rank, channel}].contains(op.to.rank)))
          return channel;
    return family.emplace_back(next_channel_++);
  }

  bool has_room(const Operation& op, int channel) {
    const auto takes = [&](int rank, int peer) {
      const std::set<int>& peers = peers_[{rank, channel}];
      return length(peers) < max_peers_ || peers.contains(peer);
    };
    return loads_[{op.from.rank, op.to.rank, channel}] < capacity_ &&
           takes(op.from.rank, op.to.rank) && takes(op.to.rank, op.from.rank);
  }

  void occupy(const Operation& op, int channel) {
    ++loads_[{op.from.rank, op.to.rank, channel}];
    peers_[{op.from.rank, channel}].insert(op.to.rank);
    peers_[{op.to.rank, channel}].insert(op.from.rank);
  }

  InstructionGraph& graph_;
  int max_peers_;
  int capacity_;
  int next_channel_ = 0;
  std::vector<int> asked_;                              // by task: its channel before this pass
  std::map<int, std::vector<int>> families_;            // by such a channel: all that stand for it
  std::map<std::tuple<int, int, int>, int> loads_;      // by connection
  std::map<std::pair<int, int>, std::set<int>> peers_;  // either way, by rank and channel
};

void close_gaps(InstructionGraph& graph, int max_channels) {
  std::map<int, int> numbers;
  for (const Task& task : graph.tasks)
    if (task.channel != none) numbers.try_emplace(task.channel);
  if (numbers.empty() || numbers.rbegin()->first < max_channels) return;
  for (int next = 0; auto& [channel, number] : numbers) number = next++;
  for (Task& task : graph.tasks)
    if (task.channel != none) task.channel = numbers[task.channel];
}

}  // namespace

void spread_channels(InstructionGraph& graph, const TargetRules& rules, const Packing& packing) {
  if (graph.source.collective.ranks() - 1 > rules.channel_blocks ||
      packing.capacity < length(graph.tasks))
    Spreader(graph, rules.channel_blocks, packing.capacity).spread();
  if (rules.channels < INT_MAX) close_gaps(graph, rules.channels);
}

}  // namespace tutti
