// Computes how many elements each step of a reshard moves. An input or output chunk gets its size
// from its box. A scratch chunk has no box, and takes the size of the data last written to it.
#pragma once

#include <tutti/compiler/analysis/chunk_numbering.h>
#include <tutti/compiler/verify/findings.h>

#include <cstdint>
#include <span>
#include <vector>

namespace tutti {

/// Returns the element count of each step, indexed by node. `order` is a topological order of all
/// steps, and the schedule must have no uninitialized reads. Reports `malformed` if a step has a
/// count above 1, writes the input, or accesses chunks of different sizes.
std::vector<std::int64_t> compute_step_elements(const StepGraph& step_graph,
                                                const ChunkNumbering& chunk_ids,
                                                const Collective& reshard,
                                                std::span<const int> order, Findings& findings);

}  // namespace tutti
