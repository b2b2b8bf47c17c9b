// How much each step of a reshard moves. A chunk of scratch has no box: it is as large as what was
// last put there.
#pragma once

#include <tutti/compiler/analysis/chunk_numbering.h>
#include <tutti/compiler/verify/findings.h>

#include <cstdint>
#include <span>
#include <vector>

namespace tutti {

/// The elements of each step, for a schedule that reads nothing undefined. Reports `malformed`
/// where a step has a count above 1, writes the input, or meets chunks of different sizes.
std::vector<std::int64_t> find_loads(const StepGraph& step_graph, const ChunkNumbering& cells,
                                     const Collective& reshard, std::span<const int> order,
                                     Findings& findings);

}  // namespace tutti
