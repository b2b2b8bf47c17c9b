#pragma once

#include <tutti/compiler/synthesis/design.h>
#include <tutti/dsl/program.h>

#include <climits>

namespace tutti::synthesis {

/// How a design's transfers are dealt out.
struct Dealing {
  /// Each chunk is cut into so many, which follow each other down its tree.
  int slices = 1;
  /// A pair of ranks gets a channel for each so many of its transfers, since one thread block
  /// cannot fill a wide link.
  int channel_load = INT_MAX;
  /// Neighbouring chunks that go the same way in one wave share a step.
  bool merges = false;

  auto operator<=>(const Dealing&) const = default;
};

/// Calls the DSL, as a user would. The design sets the shape's chunks.
Program write_program(CollectiveKind kind, CollectiveConfig config, const Design& design,
                      const Dealing& dealing);

}  // namespace tutti::synthesis
