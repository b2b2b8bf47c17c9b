// Holds a schedule against its collective. It trusts no pass and shares no logic with them.
//
// The rules, in the order in which they are tried. The first that fails is the verdict.
//
//   malformed      Ranks, peers, channels, ranges, dependencies and messages fit together.
//                  Not so: a send on channel 0 whose receive is on channel 1.
//   deadlock       It finishes at every size up to maxBytes, with the protocol's FIFOs.
//                  Not so: two peers that each send cnt="3" before they receive.
//   race           Steps that touch one chunk are ordered, unless both only read.
//                  Not so: one block sends what another receives, with no dependency.
//   uninitialized  Each chunk is written before it is read.
//                  Not so: a reduction into an output that nothing has filled.
//   wrong-result   Each output chunk holds exactly the contributions that are asked for.
//                  Not so: an rrs where the sum was also needed on that rank.
//   target         The runtime that was named loads it, and reads it as it is meant.
//                  Not so: an rrcs, for rccl.
//
// A reshard's boxes are held against its layouts first: reshard/boxes.h has those rules.
#pragma once

#include <tutti/compiler/verify/claim.h>
#include <tutti/compiler/verify/verified_schedule.h>

namespace tutti {

[[nodiscard]] Verdict verify(const Schedule& schedule, const VerifyOptions& options = {});

}  // namespace tutti
