// Checks a plan's indices, and that each operation has the operands that the executor expects.
// resolved_plan.h checks the ranges against the buffers.
#pragma once

#include <tutti/compiler/mscclpp/plan.h>
#include <tutti/compiler/verify/findings.h>

#include <string>

namespace tutti::mscclpp {

/// Reports `malformed` errors.
void check_well_formed(const Plan& plan, Findings& findings);

/// Returns whether source k goes to destination k. In other operations, the sum of all sources goes
/// to every destination.
bool pairs_ranges(OpType type);

/// Returns whether a port moves the operation's data.
bool uses_port(const Operation& op);

bool is_packet_source(const Operation& op, int k);
bool is_packet_destination(const Operation& op, int k);

/// Returns the buffer that a remote range names. The plan must have passed check_well_formed.
const RemoteBuffer& remote_buffer_of(const Rank& rank, const Block& block, const Operation& op,
                                     const Range& range);

/// `op` must be an element of that block's `ops`.
std::string describe_operation(const Plan& plan, int rank, int block, const Operation& op);

}  // namespace tutti::mscclpp
