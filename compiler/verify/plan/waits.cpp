#include <tutti/compiler/verify/plan/diagnostics.h>
#include <tutti/compiler/verify/plan/waits.h>

#include <algorithm>
#include <climits>
#include <utility>

namespace tutti::plan_verifier {
namespace {

/// The level number that stands for a credit, which is treated as a signal sent after all levels.
constexpr int end_of_iteration = INT_MAX;

constexpr auto signal_key = [](const auto& signal) {
  return std::pair(signal.level, signal.waiter);
};

}  // namespace

WaitChecker::WaitChecker(const ExecutionPlan& plan) : plan_(plan) {
  for (const RankPlan& rank : plan.ranks) {
    std::vector<Signal>& signals = signals_.emplace_back();
    for (const PlanLevel& level : rank.levels)
      for (const int waiter : level.signals) signals.push_back({level.index, waiter});
    for (const int waiter : rank.credit_signals) signals.push_back({end_of_iteration, waiter});
    std::ranges::sort(signals, {}, signal_key);
  }
}

bool WaitChecker::match(int sender, int level, int waiter) {
  const std::pair key(level, waiter);
  const auto found = std::ranges::lower_bound(signals_[sender], key, {}, signal_key);
  if (found == signals_[sender].end() || signal_key(*found) != key) return false;
  found->is_awaited = true;
  return true;
}

void WaitChecker::check_level(int rank, const PlanLevel& level) {
  for (const PlanWait& wait : level.waits) {
    const bool is_lower = wait.level < level.index;
    if (!is_lower || !match(wait.peer, wait.level, rank))
      reject(deadlock, "rank {}, level {} waits for rank {}, level {}, which {}", rank, level.index,
             wait.peer, wait.level, is_lower ? "does not signal it" : "is not a lower level");
  }
}

void WaitChecker::check_deadlock() {
  for (int rank = 0; rank < length(plan_.ranks); ++rank) {
    const RankPlan& rank_plan = plan_.ranks[rank];
    for (const PlanLevel& level : rank_plan.levels) check_level(rank, level);
    for (const PlanWait& wait : rank_plan.exit_waits)
      if (!match(wait.peer, wait.level, rank))
        reject(deadlock,
               "rank {} waits at its exit for rank {}, level {}, which does not signal it", rank,
               wait.peer, wait.level);
    for (const int peer : rank_plan.credit_waits)
      if (!match(peer, end_of_iteration, rank))
        reject(deadlock, "rank {} waits for a credit that rank {} does not send", rank, peer);
  }
}

void WaitChecker::check_unused_signals() const {
  for (int rank = 0; rank < length(signals_); ++rank)
    for (const auto& [level, waiter, is_awaited] : signals_[rank]) {
      if (is_awaited) continue;
      if (level == end_of_iteration)
        reject(malformed, "rank {} sends a credit that rank {} does not wait for", rank, waiter);
      reject(malformed, "rank {}, level {} signals rank {}, which does not wait for it", rank,
             level, waiter);
    }
}

}  // namespace tutti::plan_verifier
