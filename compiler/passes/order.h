// The `order` pass sorts the instructions so that the schedule cannot deadlock. It simulates the
// program with FIFOs of two chunks, the minimum over all runtimes and sizes, and each block then
// runs its instructions in the simulated order. For example, if two blocks exchange 3 chunks, both
// would block in their sends, so one receives first:
//
//   rank 0: s, r    =>    rank 0: s, r
//   rank 1: s, r          rank 1: r, s
//
// Requires: every instruction has a block.
//
// Guarantees: the schedule finishes at every size. The simulation is one execution that finishes,
// and if one does then all do (see schedule/schedule.h). The order is deadlock-free whether or not
// a send that is marked `may_fuse` is merged into the receive just before it. A relay chain of more
// than one chunk visits each rank at most once.
#pragma once

#include <tutti/compiler/passes/instruction_graph.h>

namespace tutti {

void order(InstructionGraph& graph);

}  // namespace tutti
