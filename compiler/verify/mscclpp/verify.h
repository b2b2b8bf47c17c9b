// The verifier of MSCCL++ plans. It shares no logic with the emitter. docs/mscclpp.md has its
// rules.
//
// The checks run in this order, and only the first one that fails reports errors.
//
//   malformed      Indices and ranges are in bounds, and each operation has the operands that it
//   needs. target         The plan is within the executor's limits. deadlock       Every wait,
//   barrier and packet is met, in every interleaving. race           Conflicting accesses are
//   ordered, within a call and from one call to the next. uninitialized  Each byte that a call
//   reads is an input, or was written in that call. wrong-result   Each output holds exactly the
//   contributions that the collective requires.
//
// The last four run once for each of the chunk sizes that chunk_sizes.h selects. Before them come
// the deadlocks and the race of static_checks.h, which do not depend on the size.
#pragma once

#include <tutti/compiler/verify/mscclpp/chunk_sizes.h>
#include <tutti/compiler/verify/plan/expression_table.h>
#include <tutti/compiler/verify/specification.h>

#include <optional>
#include <string>
#include <vector>

namespace tutti::mscclpp {

/// The constructor runs every check. The plan must outlive the verifier.
class PlanVerifier {
 public:
  PlanVerifier(const Plan& plan, const VerifyOptions& options);

  const Verdict& verdict() const { return verdict_; }

  /// Returns whether the plan failed only because it is past a limit of the verifier.
  bool is_too_large() const { return is_too_large_; }

  /// Returns the collective that the plan computes, which is inferred if it is not a standard one.
  /// This function and the next require that the plan has passed.
  const Collective& collective() const;

  /// Returns the expression in each output chunk, as plan_verifier::schedule_outputs does. If block
  /// groups treat the bytes of a chunk differently, it is the expression in the first byte.
  std::vector<std::vector<int>> outputs(plan_verifier::ExpressionTable& expressions,
                                        int chunks_per_part) const;

 private:
  void run_checks(const VerifyOptions& options);
  /// Replaces the errors of any earlier attempt.
  bool passes_all_sizes(const ChunkClasses& classes, Specification& spec);
  void check_size(const ChunkClasses& classes, const ChunkSize& size, const std::string& prefix,
                  Specification& spec);
  void warn_of_too_many_rounds();
  void warn_of_misleading_name();
  void describe_support();
  void check_target(Target target);

  const Plan& plan_;
  Findings findings_;
  WorkBudget budget_;
  ResolvedPlan resolved_;
  ChunkSize first_size_;
  std::optional<Collective> collective_;
  bool is_too_large_ = false;
  Verdict verdict_;
};

/// Returns the verdict on a plan. Throws a UsageError if `options.root` is not one of its ranks.
[[nodiscard]] Verdict verify(const Plan& plan, const VerifyOptions& options = {});

}  // namespace tutti::mscclpp
