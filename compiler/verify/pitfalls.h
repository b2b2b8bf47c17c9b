// What can go wrong with a right schedule in a runtime that loads it.
#pragma once

#include <tutti/compiler/analysis/chunk_numbering.h>
#include <tutti/compiler/verify/deadlock.h>
#include <tutti/compiler/verify/findings.h>

#include <span>

namespace tutti {

/// Each warning is given once, with the names of the runtimes that it holds for. `cells` has one
/// entry for each placement.
void warn_of_pitfalls(const Schedule& schedule, const StepGraph& step_graph,
                      const Collective& collective, std::span<const ChunkNumbering* const> cells,
                      const Liveness& liveness, std::span<const Target> targets,
                      Findings& findings);

}  // namespace tutti
