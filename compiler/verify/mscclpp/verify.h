// The verifier of MSCCL++ plans. It shares no logic with the emitter. docs/mscclpp.md has its rules.
//
// The checks run in this order, and only the first one that fails reports errors.
//
//   malformed      Indices and ranges are in bounds, and each operation has the operands that it needs.
//   target         The plan is within the executor's limits.
//   deadlock       Every wait, barrier and packet is met, in every interleaving.
//   race           Conflicting accesses are ordered, within a call and from one call to the next.
//   uninitialized  Each byte that a call reads is an input, or was written in that call.
//   wrong-result   Each output holds exactly the contributions that the collective requires.
//
// The last four run once for each of the chunk sizes that chunk_sizes.h selects.
#pragma once

#include <tutti/compiler/mscclpp/plan.h>
#include <tutti/compiler/verify/specification.h>

namespace tutti::mscclpp {

/// Returns the verdict on a plan. Throws a UsageError if `options.root` is not one of its ranks.
[[nodiscard]] Verdict verify(const Plan& plan, const VerifyOptions& options = {});

}  // namespace tutti::mscclpp
