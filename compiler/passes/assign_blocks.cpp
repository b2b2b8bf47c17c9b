#include <tutti/compiler/passes/assign_blocks.h>
#include <tutti/dsl/support/key_numbering.h>

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

namespace tutti {
namespace {

/// A connection, and the blocks chosen for its two ends.
struct ConnectionInfo {
  int from = 0;
  int to = 0;
  int channel = 0;
  int max_count = 0;  // The most chunks that any one of its transfers moves.
  int send_block = none;
  int recv_block = none;
  int downstream = none;      // The connection that this one's receiving block should send on.
  bool has_upstream = false;  // Whether this is the `downstream` of another connection.
};

class BlockAssigner {
 public:
  BlockAssigner(InstructionGraph& graph, const BlockPacking& packing)
      : graph_(graph), packing_(packing) {}

  void assign() {
    find_connections();
    pair_relay_connections();
    if (!packing_.minimize_blocks) unpair_multi_chunk_rings();
    for (ConnectionInfo& connection : connections_)
      if (connection.downstream != none)
        share_block(connection, connections_[connection.downstream]);
    for (ConnectionInfo& connection : connections_) pair_with_reverse(connection);
    if (packing_.minimize_blocks) pair_remaining();
    // Transfers go first, so that local operations can choose among all the blocks.
    for (const bool local : {false, true})
      for (int op_id = 0; op_id < length(graph_.op_infos); ++op_id)
        if (local == (connection_of_[op_id] == none)) assign_op(op_id);
  }

 private:
  static std::uint64_t key(int from, int to, int channel) {
    return std::uint64_t{1} * channel << 32 | std::uint64_t{1} * from << 16 | to;
  }

  int new_block(int rank, int channel) {
    graph_.blocks.push_back({.rank = rank, .channel = channel});
    local_op_counts_.push_back(0);
    rank_blocks_[rank].push_back(length(graph_.blocks) - 1);
    return length(graph_.blocks) - 1;
  }

  /// Returns the block that `hint` names, which is created on first use, or `none` for no hint.
  int named_block(int op_id, int rank, std::optional<int> hint) {
    const auto label = hint_for_instance(graph_.source, graph_.operation(op_id), hint);
    if (!label) return none;
    const auto [entry, is_new] = named_blocks_.try_emplace({rank, *label}, length(graph_.blocks));
    if (is_new) graph_.blocks[new_block(rank, graph_.op_infos[op_id].channel)].label = label;
    return entry->second;
  }

  void send_from(ConnectionInfo& connection, int block) {
    connection.send_block = block;
    graph_.blocks[block].send_peer = connection.to;
  }

  void receive_in(ConnectionInfo& connection, int block) {
    connection.recv_block = block;
    graph_.blocks[block].recv_peer = connection.from;
  }

  void find_connections() {
    connection_of_.assign(graph_.op_infos.size(), none);
    for (int op_id = 0; op_id < length(graph_.op_infos); ++op_id) {
      const Operation& op = graph_.operation(op_id);
      if (op.is_local()) continue;
      const int channel = graph_.op_infos[op_id].channel;
      const int id = connection_of_[op_id] =
          connection_ids_.add(key(op.from.rank, op.to.rank, channel));
      if (id == length(connections_))
        connections_.push_back({.from = op.from.rank, .to = op.to.rank, .channel = channel});
      ConnectionInfo& connection = connections_[id];
      connection.max_count = std::max(connection.max_count, op.count);
      if (op.send_block) send_from(connection, named_block(op_id, op.from.rank, op.send_block));
      if (op.recv_block) receive_in(connection, named_block(op_id, op.to.rank, op.recv_block));
    }
  }

  /// Returns whether one block can still both receive on `in` and send on `out`.
  bool can_share(const ConnectionInfo& in, const ConnectionInfo& out) const {
    if (in.channel != out.channel) return false;
    if (in.recv_block != none && out.send_block != none) return in.recv_block == out.send_block;
    if (in.recv_block != none) return graph_.blocks[in.recv_block].send_peer == none;
    return out.send_block == none || graph_.blocks[out.send_block].recv_peer == none;
  }

  void share_block(ConnectionInfo& in, ConnectionInfo& out) {
    int block = std::max(in.recv_block, out.send_block);
    if (block == none) block = new_block(in.to, in.channel);
    receive_in(in, block);
    send_from(out, block);
  }

  /// Sets `downstream` by greedy matching. An incoming and an outgoing connection of a rank are a
  /// candidate pair if the rank relays transfers from one to the other, and the pairs with the most
  /// relays are matched first.
  void pair_relay_connections() {
    KeyNumbering pairs;
    // Each entry is (-relays, in, out), so that the pairs with the most relays sort first.
    std::vector<std::tuple<int, int, int>> candidates;
    for (int op_id = 0; op_id < length(graph_.op_infos); ++op_id)
      if (const int forwarded = graph_.op_infos[op_id].forwarded_op; forwarded != none) {
        const int in = connection_of_[forwarded];
        const int out = connection_of_[op_id];
        const int pair = pairs.add(std::uint64_t{1} * in << 32 | out);
        if (pair == length(candidates)) candidates.emplace_back(0, in, out);
        --std::get<0>(candidates[pair]);
      }
    std::ranges::sort(candidates);
    for (const auto& [negated_relays, in, out] : candidates)
      if (connections_[in].downstream == none && !connections_[out].has_upstream &&
          can_share(connections_[in], connections_[out])) {
        connections_[in].downstream = out;
        connections_[out].has_upstream = true;
      }
  }

  /// Clears `downstream` on each ring (a cycle of `downstream` links) that has a transfer of more
  /// than one chunk. A ring of fused blocks keeps all its links busy only with single chunks.
  /// Larger transfers would be serialized, so they are faster with separate blocks for sending and
  /// receiving.
  void unpair_multi_chunk_rings() {
    std::vector<bool> seen(connections_.size());
    for (int start = 0; start < length(connections_); ++start) {
      int max_count = 0;
      int at = start;
      for (; at != none && !seen[at]; at = connections_[at].downstream) {
        seen[at] = true;
        max_count = std::max(max_count, connections_[at].max_count);
      }
      if (at == start && max_count > 1)
        while (at != none) at = std::exchange(connections_[at].downstream, none);
    }
  }

  /// Puts the receiving end of `in` and the sending end of the opposite connection in one block, if
  /// possible. A transfer of more than `min_fifo_chunks` chunks would serialize the two directions,
  /// so it prevents the pairing unless `minimize_blocks` is set.
  void pair_with_reverse(ConnectionInfo& in) {
    const int found = connection_ids_.find(key(in.to, in.from, in.channel));
    if (found == none) return;
    ConnectionInfo& out = connections_[found];
    const bool fits = std::max(in.max_count, out.max_count) <= min_fifo_chunks;
    if ((fits || packing_.minimize_blocks) && can_share(in, out)) share_block(in, out);
  }

  void pair_remaining() {
    // Keyed by rank and channel.
    std::map<std::pair<int, int>, std::vector<ConnectionInfo*>> unpaired_sends;
    for (ConnectionInfo& out : connections_)
      if (out.send_block == none) unpaired_sends[{out.from, out.channel}].push_back(&out);
    for (ConnectionInfo& in : connections_)
      if (auto& outs = unpaired_sends[{in.to, in.channel}];
          !outs.empty() && can_share(in, *outs.back())) {
        share_block(in, *outs.back());
        outs.pop_back();
      }
  }

  /// Sets the block of the operation's instructions, and creates blocks for unpaired connections.
  void assign_op(int op_id) {
    Instruction& first = graph_.instructions[graph_.op_infos[op_id].first_instruction];
    if (connection_of_[op_id] == none) {
      first.block = local_block(op_id);
      ++local_op_counts_[first.block];
      return;
    }
    ConnectionInfo& connection = connections_[connection_of_[op_id]];
    if (connection.send_block == none)
      send_from(connection, new_block(connection.from, connection.channel));
    if (connection.recv_block == none)
      receive_in(connection, new_block(connection.to, connection.channel));
    first.block = connection.send_block;
    graph_.instructions[graph_.op_infos[op_id].last_instruction].block = connection.recv_block;
  }

  /// Returns the block for a local operation. Without a hint, it prefers the block of the
  /// operation's last predecessor, which saves a dependency. If that block is full or on the wrong
  /// channel, it uses a block with no peers, or with `minimize_blocks` any suitable block of the
  /// rank.
  int local_block(int op_id) {
    const Operation& op = graph_.operation(op_id);
    const int rank = op.to.rank;
    if (op.send_block || op.recv_block)
      return named_block(op_id, rank, op.send_block ? op.send_block : op.recv_block);

    const int channel = graph_.op_infos[op_id].channel;
    const auto can_hold = [&](int block) {
      return local_op_counts_[block] < packing_.capacity &&
             (channel == none || channel == graph_.blocks[block].channel);
    };
    if (const auto predecessors = graph_.predecessors[op_id]; !predecessors.empty()) {
      const OperationInfo& latest = graph_.op_infos[predecessors.back()];
      const bool sent_from_here = graph_.instructions[latest.first_instruction].rank() == rank;
      const int block =
          graph_.instructions[sent_from_here ? latest.first_instruction : latest.last_instruction]
              .block;
      if (can_hold(block)) return block;
    }
    if (packing_.minimize_blocks)
      if (const auto any = std::ranges::find_if(rank_blocks_[rank], can_hold);
          any != rank_blocks_[rank].end())
        return *any;

    // Fall back to a block with no peers. Such a block opens no connection, so it can be on channel
    // 0 whatever its instance.
    int& peerless =
        local_blocks_.try_emplace({rank, channel == none ? -1 - op.instance : channel}, none)
            .first->second;
    if (peerless == none || !can_hold(peerless)) peerless = new_block(rank, std::max(channel, 0));
    return peerless;
  }

  InstructionGraph& graph_;
  BlockPacking packing_;
  std::vector<int> local_op_counts_;  // Indexed by block.
  std::vector<std::vector<int>> rank_blocks_ =
      std::vector<std::vector<int>>(graph_.source.collective.ranks());
  std::vector<ConnectionInfo> connections_;
  KeyNumbering connection_ids_;     // Maps a connection's `key` to its index.
  std::vector<int> connection_of_;  // Indexed by operation; `none` for a local one.
  std::map<std::pair<int, int>, int> named_blocks_;  // Keyed by rank and label.
  // The latest block with no peers, keyed by rank and channel. For an operation without a channel,
  // the second key is -1 - instance.
  std::map<std::pair<int, int>, int> local_blocks_;
};

}  // namespace

void assign_blocks(InstructionGraph& graph, const BlockPacking& packing) {
  BlockAssigner(graph, packing).assign();
}

}  // namespace tutti
