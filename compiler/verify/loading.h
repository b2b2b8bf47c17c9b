#pragma once

#include <tutti/compiler/analysis/step_graph.h>
#include <tutti/compiler/schedule/targets.h>

#include <vector>

namespace tutti {

/// Why that runtime would refuse the schedule or misread it: for each rule that is broken, the
/// first place and the number of the others. With `first_only` it stops early, and counts nothing.
std::vector<Diagnostic> check_loading(const Schedule& schedule, const StepGraph& step_graph,
                                      const Collective& collective, const TargetRules& rules,
                                      bool first_only);

}  // namespace tutti
