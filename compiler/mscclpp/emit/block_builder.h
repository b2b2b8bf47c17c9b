// Builds one thread block from actions. It merges neighboring actions into one operation, and adds
// the nops that join the block's threads.
#pragma once

#include <tutti/compiler/mscclpp/emit/streams.h>

#include <map>
#include <vector>

namespace tutti::mscclpp {

class BlockBuilder {
 public:
  /// Adds to the remote buffers and the semaphores of `rank`, which has the number `id`.
  BlockBuilder(Rank& rank, int id) : rank_(&rank), id_(id) {}

  /// Returns false, and leaves the block as it is, if the action does not fit. `channel` is one of
  /// the rank's channels of the action's type, or `none`. Any action fits an empty block.
  bool try_add(const Action& action, int channel);

  /// Ends the block, and starts one that runs after it.
  void continue_in_new_block();

  /// Appends the block to the rank, and starts an independent one.
  void finish();

 private:
  /// What the threads have done since they were last joined.
  struct SinceJoin {
    bool has_waited = false;
    bool has_moved_data = false;
    /// For each address: bit 0 for a read and bit 1 for a write, shifted by 2 for packet
    /// operations.
    std::map<ChunkAddress, unsigned> accesses;
    /// For each channel and direction, the thread that served it.
    std::map<std::tuple<ChannelType, int, bool>, int> threads;
  };

  bool can_merge(const Action& action, int channel) const;
  bool needs_join(const Action& action, int channel, int thread) const;
  bool has_hazard(const Action& action) const;
  bool has_room_for_lists(const Action& action, int channel);
  int remote_buffer_id(const ChunkAddress& address, ChannelType type);
  Range range_of(const Action& action, const ChunkAddress& address);
  void join();

  Rank* rank_;
  int id_;
  Block block_;
  SinceJoin since_join_;
};

}  // namespace tutti::mscclpp
