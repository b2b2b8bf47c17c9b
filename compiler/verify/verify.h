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
#pragma once

#include <tutti/compiler/schedule/schedule.h>
#include <tutti/compiler/verify/claim.h>
#include <tutti/compiler/verify/findings.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace tutti {

class Cells;
struct Wiring;

struct Verdict {
  std::vector<Finding> errors{};
  std::vector<Finding> warnings{};
  /// What the steps compute, where that is known: the claimed collective, or else a standard one.
  std::optional<Collective> computes{};

  bool ok() const { return errors.empty(); }
};

[[nodiscard]] Verdict verify(const Schedule& schedule, const VerifyOptions& options = {});

/// A schedule that has passed. It is all that tutti writes to a file or runs. Copies share it.
class VerifiedSchedule {
 public:
  /// Throws a ProgramError with the verifier's diagnostics.
  explicit VerifiedSchedule(Schedule schedule);

  static VerifiedSchedule load(const std::string& path);

  const Schedule& schedule() const;
  const std::vector<Finding>& warnings() const;
  const Wiring& wiring() const;
  const Cells& cells(bool in_place) const;

  /// What it computes in that placement, which it must allow. For a custom schedule with no
  /// specification, that is whatever its steps leave.
  Collective collective(bool in_place) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace tutti
