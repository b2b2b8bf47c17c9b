#pragma once

#include <tutti/compiler/passes/instruction_graph.h>

namespace tutti {

/// Sorts the instructions into an order in which they can really run, with FIFOs that hold only
/// two chunks. Each block then runs its own in that order. Since every wait is on one block, a
/// schedule that can finish in one way finishes in every way, so it cannot hang at any size.
///
/// Marks the sends that may fuse with the receive before them. The order allows for that.
void order(InstructionGraph& graph);

}  // namespace tutti
