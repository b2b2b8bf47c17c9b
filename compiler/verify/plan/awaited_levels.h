// Tracks which levels of its peers a rank has waited for, for the checks of races and of call exit.
#pragma once

#include <tutti/compiler/plan/execution_plan.h>
#include <tutti/dsl/support/key_numbering.h>

#include <algorithm>
#include <span>
#include <vector>

namespace tutti::plan_verifier {

/// The highest level of each peer that one rank has waited for so far. A peer runs its levels in
/// order, so a wait for one level covers the lower ones too.
class AwaitedLevels {
 public:
  void add(std::span<const PlanWait> waits) {
    for (const PlanWait& wait : waits) {
      const int entry = peers_.add(wait.peer);
      if (entry == length(levels_)) levels_.push_back(none);
      levels_[entry] = std::max(levels_[entry], wait.level);
    }
  }

  bool covers(int peer, int level) const {
    const int entry = peers_.find(peer);
    return entry != none && levels_[entry] >= level;
  }

 private:
  KeyNumbering peers_;
  std::vector<int> levels_;  // Indexed by the peer's number in `peers_`.
};

}  // namespace tutti::plan_verifier
