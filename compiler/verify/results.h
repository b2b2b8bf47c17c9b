// The result check. It executes a schedule on symbolic values, and compares the outputs with the
// specification. If the schedule has no race, every topological order gives the same outputs.
#pragma once

#include <tutti/compiler/analysis/chunk_numbering.h>
#include <tutti/compiler/analysis/step_graph.h>
#include <tutti/compiler/verify/findings.h>
#include <tutti/compiler/verify/specification.h>

#include <cstdint>
#include <optional>
#include <span>

namespace tutti {

/// Reports `uninitialized` and `wrong-result` errors, and `reduction-order` and `overwrites-input`
/// warnings. Returns the collective that the steps compute if that is the specified collective or a
/// standard one, and otherwise nullopt. `order` is a topological order of all steps.
std::optional<Collective> check_results(const Schedule& schedule, const StepGraph& step_graph,
                                        const ChunkNumbering& chunk_ids, const Specification& spec,
                                        std::span<const int> order, Findings& findings);

/// Returns the number of steps that read an uninitialized chunk plus the number of wrong output
/// chunks, if the steps run in `order`.
std::int64_t count_result_errors(const StepGraph& step_graph, const ChunkNumbering& chunk_ids,
                                 const Specification& spec, std::span<const int> order);

}  // namespace tutti
