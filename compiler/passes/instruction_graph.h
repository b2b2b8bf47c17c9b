// The compiler's second IR, between the chunk graph and the schedule. `lower` builds it, each later
// pass fills in or rewrites a part of it, and `emit` turns it into a Schedule.
//
// The passes use these terms:
//   - An operation is a send or a reduction of the chunk graph. Its `op_id` is its index there.
//   - A transfer is an operation between two ranks. Any other operation is local.
//   - A relay is a transfer whose source is exactly the chunks that one earlier transfer wrote.
//   - A relay chain is a transfer and the relays after it, each fused with the receive before it.
//   - A named block is a thread block that the user chose with a `send_block` or `recv_block` hint.
//
// schedule/schedule.h defines connections, FIFOs and dependencies.
#pragma once

#include <tutti/compiler/schedule/step_type.h>
#include <tutti/dsl/chunk_graph.h>
#include <tutti/dsl/support/adjacency_lists.h>
#include <tutti/dsl/support/index.h>

#include <optional>
#include <string>
#include <vector>

namespace tutti {

/// The number of chunks that a FIFO holds in the worst case over all runtimes and sizes: two slots
/// with one chunk each.
inline constexpr int min_fifo_chunks = 2;

/// One rank's share of an operation: the send or the receive of a transfer, or a whole local
/// operation. `emit` turns it into one step, and may add steps that only wait or signal.
struct Instruction {
  StepType type = StepType::nop;
  /// Set by `order` on a send that may fuse with the instruction just before it, which is the
  /// receive of the same chunks in the same block.
  bool may_fuse = false;
  /// Both `src` and `dst` are on the instruction's rank, even if the step type ignores one.
  Location src{};
  Location dst{};
  int count = 1;
  int op_id = 0;     ///< After `fuse`, a fused instruction keeps the operation of its receive.
  int block = none;  ///< Index into InstructionGraph::blocks. Set by `assign_blocks`.

  int rank() const { return src.rank; }
};

/// What the passes have derived about one operation.
struct OperationInfo {
  int first_instruction = 0;  ///< Index of the send, or of the local instruction.
  int last_instruction = 0;   ///< Index of the receive, or of the local instruction.
  int forwarded_op = none;    ///< For a relay, the transfer whose result it sends on.
  /// The number of operations that read the result, plus one if any chunk of it is a final output.
  int use_count = 0;
  /// Set by `assign_channels`. Stays `none` for a local operation that may run on any channel.
  int channel = none;
};

/// A thread block, before `emit` gives it an id on its rank.
struct BlockInfo {
  int rank = 0;
  int channel = 0;
  int send_peer = none;
  int recv_peer = none;
  std::optional<int> label{};  ///< For a named block, the user's number after `hint_for_instance`.
};

struct InstructionGraph {
  ChunkGraph source;
  std::vector<OperationInfo> op_infos{};  ///< Indexed by operation.
  AdjacencyLists predecessors{};  ///< Indexed by operation: the operations that it must run after.
  std::vector<Instruction> instructions{};
  std::vector<BlockInfo> blocks{};  ///< The blocks of all ranks.
  /// Indexed by instruction: the instructions in other blocks of its rank whose signal it waits
  /// for. Set by `place_dependencies`.
  AdjacencyLists dependencies{};

  const Operation& operation(int op_id) const { return source.operations[op_id]; }
};

/// Maps a channel hint or block hint to a number that only the operation's instance uses, so that
/// the parallel copies of the program that `replicate` makes get separate channels and blocks.
/// Returns nullopt if there is no hint.
inline std::optional<int> hint_for_instance(const ChunkGraph& graph, const Operation& op,
                                            std::optional<int> hint) {
  return hint ? std::optional(*hint * graph.instances + op.instance) : std::nullopt;
}

/// Returns the text for --dump-ir, with one line for each instruction.
std::string to_string(const InstructionGraph& graph);

}  // namespace tutti
