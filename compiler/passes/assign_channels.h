// The `assign_channels` pass gives every transfer a channel. In order of preference, that is:
//
//   1. the operation's channel hint;
//   2. the channel of its named block;
//   3. for a relay, the channel of the transfer that it forwards, so that the two can fuse;
//   4. the channel whose number is the index of its instance.
//
// A local operation gets a channel only by rule 1 or 2. instruction_graph.h defines the terms.
//
// Requires: the output of `lower`.
//
// Guarantees: each instance has its own channels, except that a relay may follow a transfer of
// another instance. Each named block has one channel, at most one send peer and at most one receive
// peer. Each connection has at most one named block at each end.
#pragma once

#include <tutti/compiler/passes/instruction_graph.h>

namespace tutti {

/// Throws a ProgramError at the user's source line if the hints contradict each other.
void assign_channels(InstructionGraph& graph);

}  // namespace tutti
