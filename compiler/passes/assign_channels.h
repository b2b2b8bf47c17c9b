#pragma once

#include <tutti/compiler/passes/instruction_graph.h>

namespace tutti {

/// Gives every transfer a channel, and each instance channels of its own. A transfer with no hint
/// stays on the channel of the one that it forwards, so that the two can fuse.
///
/// Afterwards each block that the user named has one channel and one peer each way, and each
/// connection has at most one such block at each end. Hints that rule this out are a ProgramError
/// at the user's line.
void assign_channels(InstructionGraph& graph);

}  // namespace tutti
