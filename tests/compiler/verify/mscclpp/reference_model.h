// A slow model of what an MSCCL++ plan does, which shares no logic with the verifier.
//
// For each of several small chunk sizes it builds consecutive calls, with one event for each unit
// of an operation on data and for each entry of an operation on counters or ports. It searches the
// interleavings for a deadlock, compares every pair of accesses against the transitive closure of
// happens-before, and computes each value as a multiset of inputs.
#pragma once

#include <tutti/compiler/mscclpp/plan.h>
#include <tutti/compiler/verify/verdict.h>

#include <set>

namespace tutti::test {

/// Returns the kinds of error that occur at any size, which is empty for a correct plan.
///
/// Each operation must have the operands that its type needs, with valid ids, and the chunk counts
/// must suit a standard collective. Of the other causes of `malformed`, the model finds ranges and
/// pipeline rounds that are out of bounds, unequal sizes, packets outside LL scratch, and a port
/// that does not lead to its destination. It does not know the executor's limits. Its sizes suit
/// groups of a few blocks, and unit sizes of up to 64 bytes that are multiples of 16.
std::set<FindingKind> model_errors(const mscclpp::Plan& plan);

}  // namespace tutti::test
