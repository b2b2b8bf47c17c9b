#pragma once

#include <tutti/compiler/analysis/chunk_numbering.h>
#include <tutti/compiler/verify/deadlock.h>
#include <tutti/compiler/verify/verify.h>

#include <optional>
#include <string_view>
#include <vector>

namespace tutti {

/// Tries the rules in their order, and keeps what it learned on the way.
class Verification {
 public:
  /// One way to place the buffers that the schedule claims to be right for.
  struct Placement {
    Claim claim;
    ChunkNumbering cells;
    std::optional<Collective> computes{};
  };

  Verification(const Schedule& schedule, const VerifyOptions& options);

  const Verdict& verdict() const { return verdict_; }

  /// These are for a schedule that has passed.
  const StepGraph& step_graph() const { return step_graph_; }
  const std::vector<std::int64_t>& loads() const { return loads_; }
  const Placement& placement(bool in_place) const {
    return in_place ? placements_.back() : placements_.front();
  }

 private:
  bool check_form(const VerifyOptions& options);
  bool check_reshard(const Collective& claimed);
  void check_meaning();
  void check_runtimes(Target target);

  const Schedule& schedule_;
  Findings findings_;
  StepGraph step_graph_;
  std::vector<Placement> placements_;
  std::optional<Collective> standard_;  // what a reshard is to the other runtimes
  std::vector<std::int64_t> loads_;
  Liveness liveness_;
  Verdict verdict_;
};

}  // namespace tutti
