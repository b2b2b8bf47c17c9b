// Holds a schedule against its collective. It trusts no pass and shares no logic with them.
//
// The rules, in the order in which they are tried. The first that fails is the verdict.
//
//   malformed      Ranks, peers, channels, ranges, dependencies and messages fit together.
//                  Not so: a send on channel 0 whose receive is on channel 1.
//   deadlock       It finishes at every size up to maxBytes, with the protocol's FIFOs.
//                  Not so: two peers that each send cnt="3" before they receive.
//   race           Steps that touch one chunk are ordered, unless both only read.
//                  Not so: one block sends what another receives, with no dependency.
//   uninitialized  Each chunk is written before it is read.
//                  Not so: a reduction into an output that nothing has filled.
//   wrong-result   Each output chunk holds exactly the contributions that are asked for.
//                  Not so: an rrs where the sum was also needed on that rank.
//   target         The runtime that was named loads it, and reads it as it is meant.
//                  Not so: an rrcs, for rccl.
//
// A reshard's boxes are held against its layouts first: reshard/boxes.h has those rules.
#pragma once

#include <tutti/compiler/schedule/schedule.h>
#include <tutti/compiler/verify/claim.h>
#include <tutti/compiler/verify/findings.h>
#include <tutti/compiler/verify/selection.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace tutti {

struct Wiring;

/// What one MSCCL runtime makes of a schedule.
struct Loading {
  Target target = Target::tutti;
  std::optional<Diagnostic> refusal{};  ///< The first cause, if it would refuse or misread it.
  Selection selection{};                ///< Otherwise.
};

struct Verdict {
  std::vector<Finding> errors{};
  std::vector<Finding> warnings{};
  /// What the steps compute, where that is known: the claimed collective, or else a standard one.
  std::optional<Collective> computes{};
  std::vector<Loading> loadings{};  ///< For each runtime, unless it is malformed.
  int count_multiple = 1;           ///< They select it only for counts that this divides.

  bool ok() const { return errors.empty(); }
  std::vector<Target> loads_in() const;
};

[[nodiscard]] Verdict verify(const Schedule& schedule, const VerifyOptions& options = {});

/// A verdict's errors, thrown.
class Rejection : public ProgramError {
 public:
  explicit Rejection(const Verdict& verdict);

  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

/// A schedule that has passed. It is all that tutti writes to a file or runs. Copies share it.
class VerifiedSchedule {
 public:
  /// Throws a Rejection.
  explicit VerifiedSchedule(Schedule schedule, Target target = Target::tutti);

  static VerifiedSchedule load(const std::string& path);

  const Schedule& schedule() const;
  const Verdict& verdict() const;
  const Wiring& wiring() const;

  /// For a reshard: the elements that each step moves, as the wiring numbers them.
  const std::vector<std::int64_t>& loads() const;

  /// What it computes in that placement, which it must allow. For a custom schedule with no
  /// specification, that is whatever its steps leave.
  Collective collective(bool in_place) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace tutti
