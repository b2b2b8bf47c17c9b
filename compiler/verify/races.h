#pragma once

#include <tutti/compiler/analysis/chunk_numbering.h>
#include <tutti/compiler/analysis/step_graph.h>
#include <tutti/compiler/verify/findings.h>
#include <tutti/compiler/verify/happens_before.h>

#include <cstdint>
#include <functional>
#include <span>

namespace tutti {

/// How much goes wrong when the steps run in that order.
using CountFaults = std::function<std::int64_t(std::span<const int> order)>;

/// Reports steps that touch one chunk, of which one writes it, with nothing to order them. It
/// suggests the dependency in whichever direction leaves fewer faults.
void check_races(const StepGraph& step_graph, const ChunkNumbering& cells,
                 std::span<const int> order, const CountFaults& count_faults, Findings& findings);

/// One race, if there is any.
std::optional<StepPair> find_race(const StepGraph& step_graph, const ChunkNumbering& cells,
                                  std::span<const int> order, SendSignals signals);

}  // namespace tutti
