// Turns one of tutti's execution plans into an MSCCL++ plan, in three main passes over the IR of
// streams.h:
//
//   assign_streams   Divides the operations into independent streams, which run in parallel.
//   select_actions   Chooses MSCCL++ operations for each operation, and adds signals and waits.
//   pack_blocks      Cuts each rank's actions into thread blocks within the executor's limits.
//
// The result has the same hops and the same order of reductions. It uses none of the operations
// on which MSCCL++'s DSL and its executor disagree, and no thread block shares an end of a channel.
#pragma once

#include <tutti/compiler/mscclpp/plan.h>
#include <tutti/compiler/plan/execution_plan.h>
#include <tutti/topologies/topology.h>

namespace tutti::mscclpp {

/// Returns how to lower a schedule for `emit`. Only staged access can cross a network.
LoweringOptions lowering_options(Protocol protocol, const Topology& topology);

/// Returns a plan with no name and no range of sizes. Ranks of one node use memory channels, and
/// others use port channels. Each rank has at most `max_streams` blocks running at once. Throws a
/// ProgramError if the plan cannot fit.
Plan emit(const ExecutionPlan& plan, const Topology& topology, int max_streams);

/// Throws a ProgramError that says why something does not fit MSCCL++.
[[noreturn]] void refuse(const std::string& reason, std::string help);

}  // namespace tutti::mscclpp
