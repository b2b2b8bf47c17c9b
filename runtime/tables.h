// A schedule as the interpreters read it: flat tables of plain data, which a GPU can take as they
// are. Script fills them in.
#pragma once

#include <tutti/compiler/schedule/step_type.h>
#include <tutti/dsl/op.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/tensor/box.h>
#include <tutti/runtime/data_type.h>

#include <cstddef>
#include <cstdint>

namespace tutti {

/// A step. Commands are numbered as the Wiring numbers steps.
struct Command {
  StepType type = StepType::nop;
  bool signals = false;
  Address src{};
  Address dst{};
  int count = 0;
  int after = none;  ///< The command that it waits for, and the block of that.
  int after_block = none;
  std::int64_t elements = 0;  ///< That it moves, in a reshard.
};

struct BlockEntry {
  int rank = 0;
  int first = 0;  ///< Its commands.
  int end = 0;
  int outgoing = none;  ///< Its connections.
  int incoming = none;
};

/// A FIFO in which each step is one message, whatever its count. Larger messages never add a hang,
/// so every schedule that verifies can run.
struct ConnectionEntry {
  int from = 0;  ///< Ranks.
  int to = 0;
  int slot_chunks = 0;
  std::int64_t slots_at = 0;  ///< Offsets are bytes into the Plan's workspace.
  std::int64_t slot_bytes = 0;
};

/// A rank works in the caller's buffers where it can, and otherwise on a copy in its stage.
struct RankEntry {
  int first_block = 0;
  int end_block = 0;
  int input_chunks = 0;  ///< That the caller passes: none where the collective gives or asks none.
  int output_chunks = 0;
  int input_parts = 0;  ///< The same in parts.
  int output_parts = 0;
  int input_start = 0;  ///< In the stage, which in place is laid out like the larger buffer.
  int output_start = 0;
  int first_part = 0;           ///< Of its output, in the table of contributions.
  bool always_staged = false;   ///< It touches what the caller does not pass, or must get back.
  bool needs_identity = false;  ///< Some output is the reduction of nothing.
  int stage_chunks = 0;
  int scratch_chunks = 0;
  std::int64_t stage_at = 0;
  std::int64_t scratch_at = 0;
  /// In a reshard: where its input's and then its output's chunks stand among the boxes, and the
  /// sizes of its local tensors.
  int first_box = 0;
  std::int64_t input_elements = 0;
  std::int64_t output_elements = 0;
};

/// A chunk of a reshard: a stretch of the elements of a box, which is made of contiguous rows.
struct BoxEntry {
  std::int64_t first = 0;
  std::int64_t elements = 0;
  std::int64_t offset = 0;  ///< Of the box.
  std::int64_t width = 1;
  int first_axis = 0;  ///< Those that repeat a row, the innermost first.
  int end_axis = 0;
};

/// Both are null where all chunks are equal ranges.
struct BoxTables {
  const BoxEntry* chunks = nullptr;
  const Axis* axes = nullptr;
};

/// What holds for all ranks.
struct Dimensions {
  int chunks = 1;  ///< In a part.
  int fifo_depth = 2;
  bool in_place = false;
  std::int64_t slice_bytes = 0;  ///< The most of each chunk that one pass moves.
};

/// One rank's arguments.
struct Call {
  std::byte* input = nullptr;  ///< Written only in place.
  std::byte* output = nullptr;
  std::int64_t part_count =
      0;  ///< Elements in each part; in a reshard, as if all were the largest.
  DataType type = DataType::f32;
  Op op = Op::sum;
  std::uint64_t history = 0;  ///< Of its CallRecord.
};

/// Where a message lies in a rank's staging: behind so many others, which have so many chunks.
struct Berth {
  int messages = 0;
  std::int64_t chunks = 0;
};

/// A step of a rank that runs in rounds.
struct RoundStep {
  Command command{};
  int number = 0;
  Berth received{};
  Berth sent{};
};

/// What a block that stands still is waiting for.
enum class Wait : std::uint8_t { nothing, dependency, message, slot, loan, other_blocks };

}  // namespace tutti
