// Implements the `pack_blocks` pass of streams.h.
//
// Each pair of blocks that signal each other has a channel of its own. So a cut in one rank's
// stream can give a peer's block more channels than it may have. The pass repeats, keeping its
// earlier cuts, until it needs no new one.
#include <tutti/compiler/mscclpp/emit/block_builder.h>

#include <tuple>

namespace tutti::mscclpp {
namespace {

class BlockPacker {
 public:
  explicit BlockPacker(ActionLists actions) : actions_(std::move(actions)) {
    for (const std::vector<Action>& list : actions_.ranks) is_cut_.emplace_back(list.size());
  }

  std::vector<Rank> run() && {
    for (bool has_new_cut = true; std::exchange(has_new_cut, false);) {
      ranks_.assign(actions_.ranks.size(), {});
      const std::vector<std::vector<int>> channels = assign_channels();
      for (int rank = 0; rank < length(ranks_); ++rank) has_new_cut |= pack(rank, channels[rank]);
    }
    // The executor cannot launch a kernel with no blocks.
    for (Rank& rank : ranks_)
      if (rank.blocks.empty()) rank.blocks.push_back({.ops = {Operation{}}});
    return std::move(ranks_);
  }

 private:
  /// Calls `visit(rank, block, action)`, where `block` is the position of the block's first action.
  template <class Visit>
  void for_each_action(const Visit& visit) const {
    for (int rank = 0; rank < length(actions_.ranks); ++rank)
      for (int position = 0, block = 0; position < length(actions_.ranks[rank]); ++position) {
        const Action& action = actions_.ranks[rank][position];
        if (action.starts_stream || is_cut_[rank][position]) block = position;
        visit(rank, block, action);
      }
  }

  /// Adds the channels to `ranks_`, and returns the channel of each action of each rank.
  std::vector<std::vector<int>> assign_channels() {
    std::vector<std::array<int, 2>> signal_blocks(actions_.signals);  // The sender's, the waiter's.
    for_each_action([&](int, int block, const Action& action) {
      if (action.signal != none)
        signal_blocks[action.signal][action.type == OpType::wait ? 1 : 0] = block;
    });

    // The key is a channel's type, its rank and block, and the peer's rank and block.
    std::map<std::tuple<ChannelType, int, int, int, int>, int> ids;
    std::vector<std::vector<int>> channels(ranks_.size());
    for_each_action([&](int rank, int block, const Action& action) {
      if (action.peer == none) return channels[rank].push_back(none);
      const ChannelType type = action.channel_type;
      const int peer_block =
          action.signal == none ? none
                                : signal_blocks[action.signal][action.type == OpType::wait ? 0 : 1];
      const auto [entry, is_new] = ids.try_emplace({type, rank, block, action.peer, peer_block},
                                                   length(ranks_[rank].peers[type]));
      if (is_new) {
        ids[{type, action.peer, peer_block, rank, block}] = length(ranks_[action.peer].peers[type]);
        ranks_[rank].peers[type].push_back(action.peer);
        ranks_[action.peer].peers[type].push_back(rank);
      }
      channels[rank].push_back(entry->second);
    });
    return channels;
  }

  /// Builds the rank's blocks, and returns whether that needed a new cut.
  bool pack(int rank, const std::vector<int>& channels) {
    BlockBuilder builder(ranks_[rank], rank);
    bool has_new_cut = false;
    for (int position = 0; position < length(channels); ++position) {
      const Action& action = actions_.ranks[rank][position];
      if (action.starts_stream) builder.finish();
      if (is_cut_[rank][position]) builder.continue_in_new_block();
      if (builder.try_add(action, channels[position])) continue;
      is_cut_[rank][position] = has_new_cut = true;
      builder.continue_in_new_block();
      builder.try_add(action, channels[position]);
    }
    builder.finish();
    return has_new_cut;
  }

  ActionLists actions_;
  std::vector<std::vector<bool>> is_cut_;  // For each action, whether its stream is cut before it.
  std::vector<Rank> ranks_;
};

}  // namespace

std::vector<Rank> pack_blocks(ActionLists actions) { return BlockPacker(std::move(actions)).run(); }

}  // namespace tutti::mscclpp
