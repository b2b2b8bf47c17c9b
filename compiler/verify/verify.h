// The verifier checks that a schedule computes its collective. It shares no logic with the
// compiler's passes, so that it can catch their bugs.
//
// The checks run in this order, and only the first one that fails reports errors. Even after a
// failure, the verdict says which runtimes load the schedule, unless its structure is malformed.
//
//   malformed      Ranks, peers, channels, ranges, dependencies and messages are consistent.
//                  Violation: a send on channel 0 whose receive is on channel 1.
//   deadlock       The schedule finishes at every size up to maxBytes, with its protocol's FIFOs.
//                  Violation: two peers that each send cnt="3" before they receive.
//   race           Steps that access the same chunk are ordered, unless both only read.
//                  Violation: one block sends a chunk that another receives, with no dependency.
//   uninitialized  Each chunk is written before it is read.
//                  Violation: a reduction into an output chunk that no step has written.
//   wrong-result   Each output chunk holds exactly the contributions that the collective requires.
//                  Violation: an rrs, which does not store its sum, on a rank that needs the sum.
//   target         The requested MSCCL runtime loads the schedule and reads it correctly.
//                  Violation: an rrcs step, for rccl.
//
// For a reshard, the boxes are first checked against the layouts, by the rules in reshard/boxes.h.
// The sizes of the chunks that its steps move are checked after `wrong-result`, by
// reshard/step_elements.h.
#pragma once

#include <tutti/compiler/verify/specification.h>
#include <tutti/compiler/verify/verified_schedule.h>
#include <tutti/dsl/api.h>

namespace tutti {

/// Returns the verdict on a schedule. Throws UsageError if `options.root` is not one of its ranks.
[[nodiscard]] TUTTI_PRIVATE_API Verdict verify(const Schedule& schedule,
                                               const VerifyOptions& options = {});

}  // namespace tutti
