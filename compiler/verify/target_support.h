// Checks whether an MSCCL runtime would load a schedule and read it correctly. The limits of each
// runtime are in compiler/schedule/targets.h.
#pragma once

#include <tutti/compiler/analysis/step_graph.h>
#include <tutti/compiler/schedule/targets.h>

#include <vector>

namespace tutti {

/// Returns one diagnostic for each rule that the schedule violates, at the first violation and with
/// a note that counts the others. In the messages, "it" is the runtime. With `first_only`, the
/// check stops early and adds no counts, for callers that need only the first diagnostic.
std::vector<Diagnostic> check_target_support(const Schedule& schedule, const StepGraph& step_graph,
                                             const Collective& collective, const TargetRules& rules,
                                             bool first_only);

}  // namespace tutti
