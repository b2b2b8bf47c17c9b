// Determines the collective that a plan must compute, and checks its outputs against that.
#pragma once

#include <tutti/compiler/verify/mscclpp/evaluation.h>
#include <tutti/compiler/verify/specification.h>
#include <tutti/dsl/value_table.h>

#include <optional>

namespace tutti::mscclpp {

/// Reports `malformed` and returns nullopt if the buffers' sizes do not suit the collective. Throws
/// a UsageError if `options.root` is not one of the plan's ranks.
std::optional<Specification> specification_of(const Plan& plan, const VerifyOptions& options,
                                              Findings& findings);

/// The contributions in every cell after one call.
class CallResults {
 public:
  CallResults(const UnrolledPlan& plan, const EventGraph& graph, const Collective& sizes, int call);

  bool stores_same_value(int first_event, int second_event) const;

  /// Reports `uninitialized` and `wrong-result` errors, and `reduction-order` and
  /// `overwrites-input` warnings. If `spec` leaves the root or the outputs open, this first
  /// completes it from the first piece of each chunk. So all pieces, sizes and calls must compute
  /// the same collective.
  void check(Specification& spec, Findings& findings) const;

  /// Returns the standard collective that the plan computes, if there is one.
  std::optional<Collective> recognize() const;

 private:
  class PieceChecker;

  const UnrolledPlan& plan_;
  const EventGraph& graph_;
  ValueTable values_;
  Evaluation evaluation_;
};

}  // namespace tutti::mscclpp
