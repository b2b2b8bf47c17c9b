// Checks a reshard's box table against its source and target layouts. The check shares no logic
// with the reshard planner, so it accepts any correct table, however the tensor was divided.
//
// Under a Partial placement, several ranks hold tensors whose reduction is the true value. Each of
// those tensors is a "Partial copy". The rules follow, each under the kind of error that a
// violation gives:
//
//   malformed     Each box lies within its local tensor, and maps to a box of the source tensor.
//                 A rank's output boxes cover its output exactly once.
//                 Each input box is a source of some output box.
//                 Ranks with the same shard of the target have the same output boxes.
//   wrong-result  An output box and each of its sources hold the same elements of the tensor.
//                 Replicas of an output box read the same Partial copies of the source.
//                 The copies of a Partial target together read each copy of the source once,
//                 or for avg with equal weights.
#pragma once

#include <tutti/compiler/verify/findings.h>
#include <tutti/dsl/collective.h>

namespace tutti {

/// Reports violations of the rules above. An error that belongs to no box is reported at `line`.
void check_boxes(const Collective& collective, const BoxTable& table, int line, Findings& findings);

}  // namespace tutti
