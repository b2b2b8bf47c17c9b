// The IR and the passes of emit.h.
//
// A stream is a set of operations, on all ranks, that shares no memory with any other stream. Each
// rank runs its part of a stream level by level, in one thread block or in a chain of them.
#pragma once

#include <tutti/compiler/mscclpp/plan.h>
#include <tutti/compiler/plan/execution_plan.h>
#include <tutti/topologies/topology.h>

#include <algorithm>
#include <vector>

namespace tutti::mscclpp {

/// The first chunk of a range. Within a stream, two ranges are equal or disjoint. In place, only
/// the larger buffer is named, because the executor misplaces the smaller one on a peer.
struct ChunkAddress {
  int rank = 0;
  BufferKind buffer = BufferKind::input;
  bool is_packets = false;
  int index = 0;  ///< Packets are numbered apart from plain scratch.

  auto operator<=>(const ChunkAddress&) const = default;
};

/// Hands out scratch chunks. None is used twice in a call.
class ScratchAllocator {
 public:
  explicit ScratchAllocator(int ranks) : used_(ranks) {}

  ChunkAddress allocate(int rank, int chunks, bool is_packets = false) {
    const int kind = is_packets ? 1 : 0;
    const int index = used_[rank][kind];
    used_[rank][kind] += chunks;
    most_[kind] = std::max(most_[kind], used_[rank][kind]);
    return {rank, BufferKind::scratch, is_packets, index};
  }

  /// Packet chunk n lies on plain chunks 2n and 2n+1, so the packets start after the plain chunks.
  int first_packet_chunk() const { return (most_[0] + 1) / 2; }

  /// Returns `scratch_chunks`. Double scratch needs it to be equal on all ranks.
  int chunks() const { return std::max(most_[0], first_packet_chunk() + most_[1]); }

 private:
  std::vector<std::array<int, 2>> used_;
  std::array<int, 2> most_{};
};

/// A PlanOp, or some of its chunks.
struct StreamOp {
  int rank = 0;
  int level = 0;
  int chunks = 1;
  std::vector<ChunkAddress> sources{};
  std::vector<ChunkAddress> targets{};
};

using Stream = std::vector<StreamOp>;

/// One operation with one channel at most. `pack_blocks` merges neighbors and adds the nops.
struct Action {
  OpType type = OpType::nop;
  ChannelType channel_type = ChannelType::none;
  std::vector<ChunkAddress> sources{};
  std::vector<ChunkAddress> targets{};
  int chunks = 0;
  int peer = none;    ///< The far end of its channel, if it needs one.
  int signal = none;  ///< A number that a signal or pwsf shares with its wait, and with no other.
  bool starts_stream = false;
};

struct ActionLists {
  explicit ActionLists(int rank_count) : ranks(rank_count) {}

  std::vector<std::vector<Action>> ranks;  ///< Each rank's streams, one after another.
  int signals = 0;
};

/// Places the slots in scratch, and returns at most `max_streams` streams. Operations that one rank
/// could run at the same time go to different streams where possible.
std::vector<Stream> assign_streams(const ExecutionPlan& plan, int max_streams,
                                   ScratchAllocator& scratch);

struct SelectionOptions {
  const Topology& topology;
  bool uses_packets = false;
  /// Whether a rank must hear that a peer has entered the call before it touches the peer's memory.
  bool waits_for_entry = true;
};

/// Appends one stream's actions. Signals between two ranks are waited for in the order in which
/// they are sent, and only at a higher level, so the result cannot deadlock.
void select_actions(Stream stream, const SelectionOptions& options, ScratchAllocator& scratch,
                    ActionLists& actions);

/// Returns the data actions that carry out `op`. Those on ports have no `signal` yet. Without
/// packets, one of the first two sources must be local.
std::vector<Action> select_data_actions(const StreamOp& op, const SelectionOptions& options,
                                        ScratchAllocator& scratch);

/// Returns the ranks with their blocks, channels, remote buffers and semaphores.
std::vector<Rank> pack_blocks(ActionLists actions, int first_packet_chunk);

}  // namespace tutti::mscclpp
