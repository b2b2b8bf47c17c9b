// The data race check. Two steps race if they access the same chunk, at least one of them writes
// it, and neither happens before the other. Steps of one relay chain are ordered on a chunk only if
// the chunk has the same index in both steps' ranges.
#pragma once

#include <tutti/compiler/analysis/chunk_numbering.h>
#include <tutti/compiler/analysis/step_graph.h>
#include <tutti/compiler/verify/findings.h>
#include <tutti/compiler/verify/happens_before.h>

#include <cstdint>
#include <functional>
#include <span>

namespace tutti {

/// Returns the number of uninitialized reads and wrong output chunks if the steps run in `order`.
using CountErrors = std::function<std::int64_t(std::span<const int> order)>;

/// Reports the first few races, and counts the rest. For two steps that are not in one relay chain,
/// the report suggests a dependency that orders them. That dependency follows `order`, unless
/// `count_errors` finds fewer errors with the two steps reversed. `order` is a topological order of
/// all steps.
void check_races(const StepGraph& step_graph, const ChunkNumbering& chunk_ids,
                 std::span<const int> order, const CountErrors& count_errors, Findings& findings);

/// Returns one pair of racing steps, or nullopt if there is no race. `signals` says whether a step
/// that waits for an `s` step may assume that the send has finished.
std::optional<StepPair> find_race(const StepGraph& step_graph, const ChunkNumbering& chunk_ids,
                                  std::span<const int> order, SendSignals signals);

}  // namespace tutti
