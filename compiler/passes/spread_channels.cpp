#include <tutti/compiler/passes/spread_channels.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

namespace tutti {
namespace {

/// First-fit bin packing of transfers into channels.
class ChannelSpreader {
 public:
  ChannelSpreader(InstructionGraph& graph, int max_peers, int capacity)
      : graph_(graph), max_peers_(max_peers), capacity_(capacity) {
    for (const OperationInfo& info : graph.op_infos) {
      original_channels_.push_back(info.channel);
      next_channel_ = std::max(next_channel_, info.channel + 1);
    }
  }

  void spread() {
    // Transfers with a named block cannot move, so they claim their room first.
    for (const bool named : {true, false})
      for (int op_id = 0; op_id < length(graph_.op_infos); ++op_id) {
        const Operation& op = graph_.operation(op_id);
        if (op.is_local() || named != (op.send_block || op.recv_block)) continue;
        occupy(op, graph_.op_infos[op_id].channel =
                       named ? original_channels_[op_id] : choose_channel(op_id));
      }
  }

 private:
  /// Returns the channel for a transfer. A relay that was on the same channel as the transfer that
  /// it forwards follows that transfer if there is room, so that the two can still fuse. If no
  /// channel has room, the function adds a new one.
  int choose_channel(int op_id) {
    const Operation& op = graph_.operation(op_id);
    if (const int forwarded = graph_.op_infos[op_id].forwarded_op;
        forwarded != none && original_channels_[forwarded] == original_channels_[op_id] &&
        has_room(op, graph_.op_infos[forwarded].channel))
      return graph_.op_infos[forwarded].channel;

    std::vector<int>& group =
        channel_groups_.try_emplace(original_channels_[op_id], 1, original_channels_[op_id])
            .first->second;
    // Prefer a channel on which the two ranks are already peers, which may save a block.
    for (const bool only_peers : {true, false})
      for (const int channel : group)
        if (has_room(op, channel) &&
            (!only_peers || peers_[{op.from.rank, channel}].contains(op.to.rank)))
          return channel;
    return group.emplace_back(next_channel_++);
  }

  bool has_room(const Operation& op, int channel) {
    const auto accepts_peer = [&](int rank, int peer) {
      const std::set<int>& peers = peers_[{rank, channel}];
      return length(peers) < max_peers_ || peers.contains(peer);
    };
    return transfer_counts_[{op.from.rank, op.to.rank, channel}] < capacity_ &&
           accepts_peer(op.from.rank, op.to.rank) && accepts_peer(op.to.rank, op.from.rank);
  }

  void occupy(const Operation& op, int channel) {
    ++transfer_counts_[{op.from.rank, op.to.rank, channel}];
    peers_[{op.from.rank, channel}].insert(op.to.rank);
    peers_[{op.to.rank, channel}].insert(op.from.rank);
  }

  InstructionGraph& graph_;
  int max_peers_;
  int capacity_;
  int next_channel_ = 0;
  // Indexed by operation: its channel before this pass.
  std::vector<int> original_channels_;
  // Keyed by original channel: the channels that its transfers are spread over.
  std::map<int, std::vector<int>> channel_groups_;
  // Keyed by sender, receiver and channel: the number of transfers.
  std::map<std::tuple<int, int, int>, int> transfer_counts_;
  // Keyed by rank and channel: the ranks that it sends to or receives from.
  std::map<std::pair<int, int>, std::set<int>> peers_;
};

/// Renumbers the channels in use from 0, if the highest is `max_channels` or more.
void compact_channels(InstructionGraph& graph, int max_channels) {
  std::map<int, int> new_channels;
  for (const OperationInfo& info : graph.op_infos)
    if (info.channel != none) new_channels.try_emplace(info.channel);
  if (new_channels.empty() || new_channels.rbegin()->first < max_channels) return;
  for (int next = 0; auto& [channel, new_channel] : new_channels) new_channel = next++;
  for (OperationInfo& info : graph.op_infos)
    if (info.channel != none) info.channel = new_channels[info.channel];
}

}  // namespace

void spread_channels(InstructionGraph& graph, const TargetRules& rules,
                     const BlockPacking& packing) {
  if (graph.source.collective.ranks() - 1 > rules.max_blocks_per_channel ||
      packing.capacity < length(graph.op_infos))
    ChannelSpreader(graph, rules.max_blocks_per_channel, packing.capacity).spread();
  if (rules.max_channels < INT_MAX) compact_channels(graph, rules.max_channels);
}

}  // namespace tutti
