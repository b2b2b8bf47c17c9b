// Warns about a correct schedule that an MSCCL runtime loads, but would never select, or could hang
// on or get wrong results from. docs/format.md lists the hazards. One of them is not checked: under
// LL and LL128, a step loads its `src` before it waits for its message.
#pragma once

#include <tutti/compiler/analysis/chunk_numbering.h>
#include <tutti/compiler/verify/deadlock.h>
#include <tutti/compiler/verify/findings.h>

#include <span>

namespace tutti {

/// Adds the warnings for `targets`. Each warning is added once, and names all the runtimes that it
/// applies to. `numberings` has the chunk ids for each mode, in place or out of place, that the
/// schedule allows.
void warn_of_target_hazards(const Schedule& schedule, const StepGraph& step_graph,
                            const Collective& collective,
                            std::span<const ChunkNumbering* const> numberings,
                            const DeadlockResult& deadlock, std::span<const Target> targets,
                            Findings& findings);

}  // namespace tutti
