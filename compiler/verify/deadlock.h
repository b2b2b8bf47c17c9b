#pragma once

#include <tutti/compiler/analysis/step_graph.h>
#include <tutti/compiler/schedule/targets.h>
#include <tutti/compiler/verify/findings.h>

#include <optional>
#include <vector>

namespace tutti {

struct Liveness {
  std::vector<int> order{};  ///< All steps, as they can run one by one, unless it always hangs.
  int hangs_with = 0;        ///< The most chunks a message with which it hangs.
};

/// Reports the smallest size at which the schedule hangs, with its shortest cycle of waits: as an
/// error within the schedule's range of sizes, and as a warning beyond it.
Liveness check_deadlock(const Schedule& schedule, const StepGraph& step_graph, CollectiveKind kind,
                        const TargetRules& rules, Findings& findings);

/// The largest size at which it does not hang in that runtime, unless it never does.
std::optional<std::int64_t> safe_bytes(const Schedule& schedule, CollectiveKind kind,
                                       const TargetRules& rules, const Liveness& liveness);

}  // namespace tutti
