// For which calls a runtime runs a schedule that it has loaded. It gives all others to NCCL, and
// does not say so.
#pragma once

#include <tutti/compiler/schedule/schedule.h>
#include <tutti/compiler/schedule/targets.h>
#include <tutti/compiler/verify/verdict.h>

namespace tutti {

Selection find_selection(const Schedule& schedule, const TargetRules& rules);

/// What the `count` of an NCCL call must be a multiple of.
int count_multiple(const Schedule& schedule, const Collective& collective);

}  // namespace tutti
