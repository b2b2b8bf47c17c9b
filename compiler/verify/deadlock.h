#pragma once

#include <tutti/compiler/verify/claim.h>
#include <tutti/compiler/verify/findings.h>
#include <tutti/compiler/verify/wiring.h>

#include <vector>

namespace tutti {

/// Reports the smallest size at which the schedule hangs, with its shortest cycle of waits: as an
/// error within the schedule's range of sizes, and as a warning beyond it.
///
/// Unless there is an error, returns all steps in an order in which they can run one by one.
std::vector<int> check_deadlock(const Schedule& schedule, const Wiring& wiring, const Claim& claim,
                                Findings& findings);

}  // namespace tutti
