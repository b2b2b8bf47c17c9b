// The deadlock check. A FIFO holds a fixed number of messages, and a message a fixed number of
// bytes. A larger call therefore has fewer chunks per message and needs more FIFO slots, so a
// schedule can finish at small sizes and hang at large ones.
#pragma once

#include <tutti/compiler/analysis/step_graph.h>
#include <tutti/compiler/schedule/targets.h>
#include <tutti/compiler/verify/findings.h>

#include <optional>
#include <vector>

namespace tutti {

struct DeadlockResult {
  /// All steps in a topological order. Empty if the schedule hangs at every size.
  std::vector<int> order{};
  /// The largest number of chunks per message at which the schedule hangs, or 0 if it never hangs.
  int max_hanging_chunks = 0;
};

/// Reports the size above which the schedule hangs, with the shortest cycle of waiting steps. The
/// finding is a warning if the hang needs a size above the schedule's maxBytes, and else an error.
DeadlockResult check_deadlock(const Schedule& schedule, const StepGraph& step_graph,
                              CollectiveKind kind, const TargetRules& rules, Findings& findings);

/// Returns the largest call size at which the schedule finishes in the runtime of `rules`. Returns
/// 0 if the schedule always hangs, and nullopt if it never hangs.
std::optional<std::int64_t> max_safe_bytes(const Schedule& schedule, CollectiveKind kind,
                                           const TargetRules& rules,
                                           const DeadlockResult& deadlock);

}  // namespace tutti
