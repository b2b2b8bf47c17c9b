#pragma once

#include <tutti/compiler/passes/instruction_graph.h>
#include <tutti/compiler/schedule/schedule.h>
#include <tutti/compiler/schedule/targets.h>

namespace tutti {

/// Deals the instructions out to their blocks as steps, with a `nop` for each extra dependency, and
/// fills in all of the header that follows from the collective, as the target spells it. A rank's
/// named blocks come first, in the order of their names.
///
/// No runtime's loader misreads the result's chains of `re` steps. Where the target's sends signal
/// too early, a step that does nothing signals for them.
Schedule emit(const InstructionGraph& graph, const TargetRules& rules, Protocol protocol);

}  // namespace tutti
