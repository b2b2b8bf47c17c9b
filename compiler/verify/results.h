#pragma once

#include <tutti/compiler/analysis/chunk_numbering.h>
#include <tutti/compiler/analysis/step_graph.h>
#include <tutti/compiler/verify/claim.h>
#include <tutti/compiler/verify/findings.h>

#include <cstdint>
#include <optional>
#include <span>

namespace tutti {

/// Reports reads of what nothing wrote, outputs that do not hold what is claimed, and the warnings
/// about results. Returns the collective that the steps compute, if it is the claimed one or a
/// standard one.
std::optional<Collective> check_results(const Schedule& schedule, const StepGraph& step_graph,
                                        const ChunkNumbering& cells, const Claim& claim,
                                        std::span<const int> order, Findings& findings);

/// The number of errors that `check_results` would find, of both kinds.
std::int64_t count_result_faults(const StepGraph& step_graph, const ChunkNumbering& cells,
                                 const Claim& claim, std::span<const int> order);

}  // namespace tutti
