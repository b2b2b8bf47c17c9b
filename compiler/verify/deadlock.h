// The deadlock check. A FIFO holds a fixed number of messages, and a message holds at most a fixed
// number of bytes. A larger call has larger chunks, so fewer chunks fit in a message and a step
// needs more FIFO slots. As a result, a schedule can finish at small sizes and hang at large ones.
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

/// If the schedule can hang, reports the call size above which it does, with the shortest cycle of
/// waiting steps. `rules` and `kind` determine the bytes in a message. The finding is a warning if
/// the hang needs a size above the schedule's maxBytes, and else an error.
DeadlockResult check_deadlock(const Schedule& schedule, const StepGraph& step_graph,
                              CollectiveKind kind, const TargetRules& rules, Findings& findings);

/// Returns the largest call size, in bytes, at which the schedule finishes in the runtime of
/// `rules`. Returns 0 if the schedule always hangs, and nullopt if it never hangs.
std::optional<std::int64_t> max_safe_bytes(const Schedule& schedule, CollectiveKind kind,
                                           const TargetRules& rules,
                                           const DeadlockResult& deadlock);

}  // namespace tutti
