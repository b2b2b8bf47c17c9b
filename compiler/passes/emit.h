// The `emit` pass builds the Schedule. It appends each instruction to its block as a step, and
// fills in the header attributes that follow from the collective, in the target's spelling. A step
// has room for one dependency, so each additional one becomes a `nop` before it:
//
//   s, after A and B    =>    nop after A; s after B
//
// Requires: `allocate_scratch` and `place_dependencies` have run.
//
// Guarantees:
//   - A rank's named blocks get the lowest ids, in the order of the user's numbers. If the rank
//     has more blocks than a `depid` can name, blocks that are waited for come before all others.
//   - No runtime's loader fuses consecutive `re` steps in a way that changes the result.
//   - In some targets, an `s` step under LL signals before it has finished reading its source.
//     There, a no-op copy follows each such step that is waited for, and signals in its place.
#pragma once

#include <tutti/compiler/passes/instruction_graph.h>
#include <tutti/compiler/schedule/schedule.h>
#include <tutti/compiler/schedule/targets.h>

namespace tutti {

/// The caller sets the schedule's name and size range.
Schedule emit(const InstructionGraph& graph, const TargetRules& rules, Protocol protocol);

}  // namespace tutti
