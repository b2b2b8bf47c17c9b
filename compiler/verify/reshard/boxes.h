// Holds a reshard's table against its two layouts. It shares nothing with the planner's cut, so it
// takes any table that is right.
//
//   malformed     Each box lies within its local tensor, and in one range of each dimension.
//                 The boxes of an output cover it exactly once. Each box of an input is needed.
//                 Ranks with the same shard of the target have the same boxes.
//   wrong-result  Each source of an output box holds the same elements of the tensor.
//                 Replicas take the same Partial copies.
//                 The copies of a Partial target together take each copy of the source once.
#pragma once

#include <tutti/compiler/verify/findings.h>
#include <tutti/dsl/collective.h>

namespace tutti {

/// `line` is blamed for what has no line of its own.
void check_boxes(const Collective& collective, const BoxTable& table, int line, Findings& findings);

}  // namespace tutti
