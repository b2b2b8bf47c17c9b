#pragma once

#include <tutti/compiler/verify/verdict.h>
#include <tutti/dsl/api.h>

#include <memory>

namespace tutti {

struct Schedule;
struct StepGraph;

/// A verdict's errors, thrown.
class TUTTI_API VerificationError : public ProgramError {
 public:
  explicit VerificationError(const Verdict& verdict);

  FindingKind kind() const { return kind_; }

 private:
  FindingKind kind_;
};

/// A schedule that has passed. It is all that tutti writes to a file or runs. Copies share it.
class TUTTI_API VerifiedSchedule {
 public:
  /// Reads MSCCL XML from any tool. Throws a UsageError if it cannot be read, or a Rejection.
  static VerifiedSchedule load(const std::string& path);

  /// The file appears whole, or not at all.
  void save(const std::string& path) const;

  const Verdict& verdict() const;

  /// Whether it runs in place, or out of place. It allows at least one.
  bool allows(bool in_place) const;

  /// What it computes in that placement, which it must allow. For a custom schedule with no
  /// specification, that is whatever its steps leave.
  Collective collective(bool in_place) const;

  /// Internal, as is the rest. Throws a Rejection.
  explicit VerifiedSchedule(Schedule schedule, Target target = Target::tutti);

  const Schedule& schedule() const;
  const StepGraph& step_graph() const;

  /// For a reshard: the elements that each step moves, as the wiring numbers them.
  const std::vector<std::int64_t>& loads() const;

 private:
  struct TUTTI_HIDDEN State;
  std::shared_ptr<const State> state_;
};

// An alias for the name in release 0.1.
using Rejection = VerificationError;

}  // namespace tutti
