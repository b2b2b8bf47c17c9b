// A program on its way from operations to steps. `lower` makes it, each later pass fills in or
// rewrites a little of it, and `emit` turns it into a Schedule.
#pragma once

#include <tutti/compiler/schedule/step_type.h>
#include <tutti/dsl/chunk_graph.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/support/lists.h>

#include <optional>
#include <string>
#include <vector>

namespace tutti {

/// What the shallowest FIFO holds when chunks are large: two messages of one chunk.
inline constexpr int buffered_chunks = 2;

/// What one rank does for an operation. It becomes one step.
struct Instruction {
  StepType type = StepType::nop;
  bool relays = false;  ///< A send of just what the instruction before it received, in its block.
  Location src{};       ///< Both are on the instruction's rank, even where one is unused.
  Location dst{};
  int count = 1;
  int task = 0;
  int block = none;

  int rank() const { return src.rank; }
};

/// What the passes know of the operation with the same number.
struct Task {
  int first = 0;        ///< The instruction that sends, or the local one.
  int last = 0;         ///< The instruction that receives, or the local one.
  int forwards = none;  ///< The transfer whose whole result this transfer sends on.
  int uses = 0;         ///< The tasks that read its result, and one more if that is an output.
  int channel = none;   ///< Stays `none` for a local task that may run on any.
};

struct Block {
  int rank = 0;
  int channel = 0;
  int send_peer = none;
  int recv_peer = none;
  std::optional<int> label{};  ///< The user's number for it, made distinct for each instance.
};

struct InstructionGraph {
  ChunkGraph source;
  std::vector<Task> tasks{};
  Lists predecessors{};  ///< By task: the tasks that it must come after.
  std::vector<Instruction> instructions{};
  std::vector<Block> blocks{};
  Lists dependencies{};  ///< By instruction: those in other blocks whose signal it waits for.

  const Operation& operation(int task) const { return source.operations[task]; }
};

/// The user's number for a channel or a block, made distinct for the operation's instance.
inline std::optional<int> of_instance(const ChunkGraph& graph, const Operation& op,
                                      std::optional<int> hint) {
  return hint ? std::optional(*hint * graph.instances + op.instance) : std::nullopt;
}

/// One line an instruction, with all that is known of it.
std::string to_string(const InstructionGraph& graph);

}  // namespace tutti
