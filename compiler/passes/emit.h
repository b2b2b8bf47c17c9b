#pragma once

#include <tutti/compiler/passes/instruction_graph.h>
#include <tutti/compiler/schedule/schedule.h>

namespace tutti {

/// Deals the instructions out to their blocks as steps, with a `nop` for each extra dependency, and
/// fills in all of the header that follows from the collective. A rank's named blocks come first,
/// in the order of their names.
Schedule emit(const InstructionGraph& graph);

}  // namespace tutti
