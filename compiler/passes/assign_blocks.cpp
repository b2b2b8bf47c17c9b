#include <tutti/compiler/passes/assign_blocks.h>
#include <tutti/dsl/support/numbering.h>

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

namespace tutti {
namespace {

struct Connection {
  int from = 0;
  int to = 0;
  int channel = 0;
  int largest_count = 0;
  int send_block = none;
  int recv_block = none;
  int onward = none;  // the connection that its receiving block should send on
  bool fed = false;   // it is some other's `onward`
};

class BlockAssigner {
 public:
  BlockAssigner(InstructionGraph& graph, const Packing& packing)
      : graph_(graph), packing_(packing) {}

  void assign() {
    find_connections();
    choose_relays();
    if (!packing_.few_blocks) break_wide_rings();
    for (Connection& connection : connections_)
      if (connection.onward != none) share_block(connection, connections_[connection.onward]);
    for (Connection& connection : connections_) pair_with_return(connection);
    if (packing_.few_blocks) pair_the_rest();
    // Transfers first, so that local tasks have all of their blocks to choose from.
    for (const bool local : {false, true})
      for (int task = 0; task < length(graph_.tasks); ++task)
        if (local == (connection_of_[task] == none)) place(task);
  }

 private:
  static std::uint64_t key(int from, int to, int channel) {
    return std::uint64_t{1} * channel << 32 | std::uint64_t{1} * from << 16 | to;
  }

  int new_block(int rank, int channel) {
    graph_.blocks.push_back({.rank = rank, .channel = channel});
    local_tasks_.push_back(0);
    rank_blocks_[rank].push_back(length(graph_.blocks) - 1);
    return length(graph_.blocks) - 1;
  }

  int named_block(int task, int rank, std::optional<int> hint) {
    const auto label = of_instance(graph_.source, graph_.operation(task), hint);
    if (!label) return none;
    const auto [entry, is_new] = named_.try_emplace({rank, *label}, length(graph_.blocks));
    if (is_new) graph_.blocks[new_block(rank, graph_.tasks[task].channel)].label = label;
    return entry->second;
  }

  void send_from(Connection& connection, int block) {
    connection.send_block = block;
    graph_.blocks[block].send_peer = connection.to;
  }

  void receive_in(Connection& connection, int block) {
    connection.recv_block = block;
    graph_.blocks[block].recv_peer = connection.from;
  }

  void find_connections() {
    connection_of_.assign(graph_.tasks.size(), none);
    for (int task = 0; task < length(graph_.tasks); ++task) {
      const Operation& op = graph_.operation(task);
      if (op.is_local()) continue;
      const int channel = graph_.tasks[task].channel;
      const int number = connection_of_[task] =
          numbers_.add(key(op.from.rank, op.to.rank, channel));
      if (number == length(connections_))
        connections_.push_back({.from = op.from.rank, .to = op.to.rank, .channel = channel});
      Connection& connection = connections_[number];
      connection.largest_count = std::max(connection.largest_count, op.count);
      if (op.send_block) send_from(connection, named_block(task, op.from.rank, op.send_block));
      if (op.recv_block) receive_in(connection, named_block(task, op.to.rank, op.recv_block));
    }
  }

  /// Whether one block could still own both.
  bool can_share(const Connection& in, const Connection& out) const {
    if (in.channel != out.channel) return false;
    if (in.recv_block != none && out.send_block != none) return in.recv_block == out.send_block;
    if (in.recv_block != none) return graph_.blocks[in.recv_block].send_peer == none;
    return out.send_block == none || graph_.blocks[out.send_block].recv_peer == none;
  }

  void share_block(Connection& in, Connection& out) {
    int block = std::max(in.recv_block, out.send_block);
    if (block == none) block = new_block(in.to, in.channel);
    receive_in(in, block);
    send_from(out, block);
  }

  void choose_relays() {
    Numbering pairs;
    std::vector<std::tuple<int, int, int>> ballots;  // votes count down, so the most sort first
    for (int task = 0; task < length(graph_.tasks); ++task)
      if (const int forwarded = graph_.tasks[task].forwards; forwarded != none) {
        const int in = connection_of_[forwarded];
        const int out = connection_of_[task];
        const int pair = pairs.add(std::uint64_t{1} * in << 32 | out);
        if (pair == length(ballots)) ballots.emplace_back(0, in, out);
        --std::get<0>(ballots[pair]);
      }
    std::ranges::sort(ballots);
    for (const auto& [votes, in, out] : ballots)
      if (connections_[in].onward == none && !connections_[out].fed &&
          can_share(connections_[in], connections_[out])) {
        connections_[in].onward = out;
        connections_[out].fed = true;
      }
  }

  /// A ring of blocks can keep only single chunks in flight on all its links at once. Wider
  /// messages would have to take turns, so their sends and receives are better apart.
  void break_wide_rings() {
    std::vector<bool> seen(connections_.size());
    for (int start = 0; start < length(connections_); ++start) {
      int widest = 0;
      int at = start;
      for (; at != none && !seen[at]; at = connections_[at].onward) {
        seen[at] = true;
        widest = std::max(widest, connections_[at].largest_count);
      }
      if (at == start && widest > 1)
        while (at != none) at = std::exchange(connections_[at].onward, none);
    }
  }

  void pair_with_return(Connection& in) {
    const int found = numbers_.find(key(in.to, in.from, in.channel));
    if (found == none) return;
    Connection& out = connections_[found];
    const bool fits = std::max(in.largest_count, out.largest_count) <= buffered_chunks;
    if ((fits || packing_.few_blocks) && can_share(in, out)) share_block(in, out);
  }

  void pair_the_rest() {
    std::map<std::pair<int, int>, std::vector<Connection*>> lone_sends;  // by rank and channel
    for (Connection& out : connections_)
      if (out.send_block == none) lone_sends[{out.from, out.channel}].push_back(&out);
    for (Connection& in : connections_)
      if (auto& outs = lone_sends[{in.to, in.channel}];
          !outs.empty() && can_share(in, *outs.back())) {
        share_block(in, *outs.back());
        outs.pop_back();
      }
  }

  void place(int task) {
    Instruction& first = graph_.instructions[graph_.tasks[task].first];
    if (connection_of_[task] == none) {
      first.block = local_block(task);
      ++local_tasks_[first.block];
      return;
    }
    Connection& connection = connections_[connection_of_[task]];
    if (connection.send_block == none)
      send_from(connection, new_block(connection.from, connection.channel));
    if (connection.recv_block == none)
      receive_in(connection, new_block(connection.to, connection.channel));
    first.block = connection.send_block;
    graph_.instructions[graph_.tasks[task].last].block = connection.recv_block;
  }

  /// The block of the last task that it must follow, which saves a dependency.
  int local_block(int task) {
    const Operation& op = graph_.operation(task);
    const int rank = op.to.rank;
    if (op.send_block || op.recv_block)
      return named_block(task, rank, op.send_block ? op.send_block : op.recv_block);

    const int channel = graph_.tasks[task].channel;
    const auto suits = [&](int block) {
      return local_tasks_[block] < packing_.capacity &&
             (channel == none || channel == graph_.blocks[block].channel);
    };
    if (const auto predecessors = graph_.predecessors[task]; !predecessors.empty()) {
      const Task& latest = graph_.tasks[predecessors.back()];
      const bool sent_from_here = graph_.instructions[latest.first].rank() == rank;
      const int block = graph_.instructions[sent_from_here ? latest.first : latest.last].block;
      if (suits(block)) return block;
    }
    if (packing_.few_blocks)
      if (const auto any = std::ranges::find_if(rank_blocks_[rank], suits);
          any != rank_blocks_[rank].end())
        return *any;

    // A block with no peers opens no connection, so it needs no channel of its own.
    int& own = local_.try_emplace({rank, channel == none ? -1 - op.instance : channel}, none)
                   .first->second;
    if (own == none || !suits(own)) own = new_block(rank, std::max(channel, 0));
    return own;
  }

  InstructionGraph& graph_;
  Packing packing_;
  std::vector<int> local_tasks_;  // by block
  std::vector<std::vector<int>> rank_blocks_ =
      std::vector<std::vector<int>>(graph_.source.collective.ranks());
  std::vector<Connection> connections_;
  Numbering numbers_;                         // of connections, by `key`
  std::vector<int> connection_of_;            // by task
  std::map<std::pair<int, int>, int> named_;  // blocks by rank and label
  std::map<std::pair<int, int>, int>
      local_;  // blocks with no peers, by rank and by channel or instance
};

}  // namespace

void assign_blocks(InstructionGraph& graph, const Packing& packing) {
  BlockAssigner(graph, packing).assign();
}

}  // namespace tutti
