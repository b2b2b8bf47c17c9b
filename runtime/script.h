#pragma once

#include <tutti/compiler/verify/verify.h>
#include <tutti/runtime/tables.h>

#include <cstdint>
#include <string>
#include <vector>

namespace tutti {

class Cells;

struct Counts {
  std::int64_t input = 0;
  std::int64_t output = 0;
};

/// A verified schedule in one placement, laid out for an interpreter. Every rank has a block, even
/// if that has no commands.
struct Script {
  /// Slices are at most `slice_bytes`, and smaller where the workspace would be too large.
  Script(VerifiedSchedule verified, bool in_place, std::int64_t slice_bytes);

  VerifiedSchedule source;
  Collective collective;
  Dimensions dimensions;
  std::vector<int> order;  ///< One in which the commands can run, with these FIFOs.
  std::vector<Command> commands;
  std::vector<BlockEntry> blocks;
  std::vector<ConnectionEntry> connections;
  std::vector<RankEntry> ranks;
  std::vector<int> contributions;
  std::vector<BoxEntry> boxes;
  std::vector<Axis> axes;
  std::int64_t largest_chunk = 0;  ///< Of a reshard, in elements.
  std::int64_t workspace_bytes = 0;

  BoxTables box_tables() const {
    return boxes.empty() ? BoxTables{} : BoxTables{boxes.data(), axes.data()};
  }

  /// The elements of the buffers that a rank passes.
  Counts passed_elements(int rank, std::int64_t part_count) const {
    const RankEntry& entry = ranks[rank];
    if (collective.boxes() != nullptr) return {entry.input_elements, entry.output_elements};
    return {entry.input_parts * part_count, entry.output_parts * part_count};
  }

  Cells cells() const;

  /// Whether a rank has neither a step nor an output in a reshard.
  bool is_idle(int rank) const;

  /// "rank 0, block 1, step 3 (r -> output[2]) waits for a message from rank 2", at its line.
  Diagnostic describe_wait(int command, Wait wait, int peer) const;
};

}  // namespace tutti
