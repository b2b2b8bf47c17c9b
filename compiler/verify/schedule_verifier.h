// Runs the checks that verify.h lists, in order, and keeps the analyses that VerifiedSchedule
// exposes afterward.
#pragma once

#include <tutti/compiler/analysis/chunk_numbering.h>
#include <tutti/compiler/verify/deadlock.h>
#include <tutti/compiler/verify/verify.h>

#include <optional>
#include <string_view>
#include <vector>

namespace tutti {

/// The constructor runs every check. The schedule must outlive the verifier.
class ScheduleVerifier {
 public:
  /// The analysis of one mode, in place or out of place, that the schedule allows.
  struct InPlaceMode {
    Specification spec;
    ChunkNumbering chunk_ids;
    std::optional<Collective> computes{};
  };

  ScheduleVerifier(const Schedule& schedule, const VerifyOptions& options);

  const Verdict& verdict() const { return verdict_; }

  /// The next three functions require that the schedule has passed.
  const StepGraph& step_graph() const { return step_graph_; }
  const std::vector<std::int64_t>& step_elements() const { return step_elements_; }
  const InPlaceMode& mode(bool in_place) const { return in_place ? modes_.back() : modes_.front(); }

 private:
  bool check_structure(const VerifyOptions& options);
  bool check_reshard(const Collective& expected);
  void check_dataflow();
  void check_targets(Target target);

  const Schedule& schedule_;
  Findings findings_;
  StepGraph step_graph_;
  std::vector<InPlaceMode> modes_;  // Out of place comes first, if it is allowed.
  // For a reshard whose header names a standard collective: the collective that MSCCL runtimes see.
  std::optional<Collective> standard_form_;
  std::vector<std::int64_t> step_elements_;
  DeadlockResult deadlock_;
  Verdict verdict_;
};

}  // namespace tutti
