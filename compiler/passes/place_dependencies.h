#pragma once

#include <tutti/compiler/passes/instruction_graph.h>

namespace tutti {

/// Makes each instruction wait for those in other blocks that it would race with, unless it
/// already follows them: by way of its own block, other dependencies, or messages. The search for
/// such a way is bounded, so a dependency that only a very long detour implies is kept.
///
/// Needs the instructions in order, and no stream of several chunks to visit a rank twice.
void place_dependencies(InstructionGraph& graph, Protocol protocol);

}  // namespace tutti
