#pragma once

#include <tutti/compiler/passes/instruction_graph.h>

namespace tutti {

/// Gives each transfer a send and a receive, and each local operation one instruction, in the order
/// of the program. Makes the edges explicit: which tasks a task must follow, whose result it
/// forwards, and how often its own is used.
InstructionGraph lower(ChunkGraph source);

}  // namespace tutti
