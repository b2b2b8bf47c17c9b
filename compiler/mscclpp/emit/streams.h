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
  int index = 0;

  auto operator<=>(const ChunkAddress&) const = default;
};

/// Hands out scratch chunks. None is used twice in a call. Under LL, all of them hold packets.
class ScratchAllocator {
 public:
  ScratchAllocator(int ranks, bool holds_packets) : used_(ranks), holds_packets_(holds_packets) {}

  ChunkAddress allocate(int rank, int chunks) {
    used_[rank] += chunks;
    return {rank, BufferKind::scratch, holds_packets_, used_[rank] - chunks};
  }

  /// Returns the chunks of the rank that has the most.
  int max_chunks() const { return std::ranges::max(used_); }

 private:
  std::vector<int> used_;
  bool holds_packets_;
};

/// A PlanOp, or some of its chunks.
struct StreamOp {
  int rank = 0;
  int level = 0;
  int first_chunk = 0;  ///< Within a part.
  int chunks = 1;
  std::vector<ChunkAddress> sources{};
  std::vector<ChunkAddress> targets{};
  std::optional<ChunkAddress> workspace{};  ///< For partial sums. If unset, they go to scratch.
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

/// Gives each reduction of an LL plan a workspace in its rank's input or output, at a place whose
/// value is not needed. Scratch must hold only packets: plain data stays there after the call, and
/// a call of another size would poll it for a flag. `ops` must be in each rank's order. Throws a
/// ProgramError if there is no such place.
void assign_workspaces(Stream& ops, const Collective& collective);

struct SelectionOptions {
  const Topology& topology;
  bool uses_packets = false;
  /// Whether a rank must wait for a peer's entry signal before it touches the peer's memory.
  bool waits_for_entry = true;

  bool shares_node(int first, int second) const {
    return topology.node_of(first) == topology.node_of(second);
  }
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
std::vector<Rank> pack_blocks(ActionLists actions);

}  // namespace tutti::mscclpp
