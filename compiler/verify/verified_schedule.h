// A VerifiedSchedule exists only if the verifier has accepted it. tutti saves and runs no other
// kind of schedule.
#pragma once

#include <tutti/compiler/verify/verdict.h>
#include <tutti/dsl/api.h>

#include <memory>

namespace tutti {

struct MscclppFile;
struct Schedule;
struct StepGraph;

/// Thrown when a schedule fails verification. Its diagnostics are the verdict's errors.
class TUTTI_API VerificationError : public ProgramError {
 public:
  explicit VerificationError(const Verdict& verdict);

  /// Returns the kind of the first error.
  FindingKind kind() const { return kind_; }

 private:
  FindingKind kind_;
};

/// An immutable schedule that has passed verification. Copies share one underlying schedule.
class TUTTI_API VerifiedSchedule {
 public:
  /// Reads and verifies an MSCCL XML file or an MSCCL++ plan, from any tool. Throws UsageError if
  /// the file cannot be read or parsed, and VerificationError if the schedule fails verification.
  static VerifiedSchedule load(const std::string& path);

  /// Writes an MSCCL++ plan if the schedule was compiled for `Target::mscclpp` or loaded from a
  /// plan, and otherwise MSCCL XML. The write is atomic: a failure leaves no partial file.
  void save(const std::string& path) const;

  /// Returns the verdict on the file that `save` writes.
  const Verdict& verdict() const;

  /// Returns whether the schedule can run in place (if `in_place`) or out of place (if not). Every
  /// schedule allows at least one of the two modes.
  bool allows(bool in_place) const;

  /// Returns the collective that the schedule computes in the given mode, or throws UsageError if
  /// the mode is not allowed. For a custom schedule with no specification, the collective is
  /// inferred from the steps, and a ProgramError is thrown if its outputs combine too many input
  /// chunks to list.
  Collective collective(bool in_place) const;

  /// This constructor and all members below are for tutti's internal use. The constructor verifies
  /// the schedule, and throws VerificationError if the schedule is incorrect or does not fit
  /// `target`.
  explicit VerifiedSchedule(Schedule schedule, Target target = Target::tutti);

  const Schedule& schedule() const;
  const StepGraph& step_graph() const;

  /// Returns the number of elements that each step of a reshard moves, indexed by StepGraph node.
  /// The list is empty for other schedules.
  const std::vector<std::int64_t>& step_elements() const;

  /// Returns a copy that has an MSCCL++ plan, which must have the same dataflow.
  VerifiedSchedule with_mscclpp_file(MscclppFile file) const;

  /// Returns the schedule's MSCCL++ plan, or null.
  const MscclppFile* mscclpp_file() const { return mscclpp_file_.get(); }

 private:
  struct TUTTI_HIDDEN State;
  std::shared_ptr<const State> state_;
  std::shared_ptr<const MscclppFile> mscclpp_file_;
};

// An alias for the name in release 0.1.
using Rejection = VerificationError;

}  // namespace tutti
