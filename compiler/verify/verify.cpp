#include <tutti/compiler/schedule/xml.h>
#include <tutti/compiler/verify/deadlock.h>
#include <tutti/compiler/verify/outcome.h>
#include <tutti/compiler/verify/progress.h>
#include <tutti/compiler/verify/races.h>
#include <tutti/compiler/verify/recognize.h>
#include <tutti/compiler/verify/results.h>
#include <tutti/compiler/verify/verify.h>

#include <fmt/core.h>

#include <utility>

namespace tutti {
namespace {

/// One way to place the buffers that the schedule claims to be right for.
struct Placement {
  Claim claim;
  Cells cells;
  std::optional<Collective> computes{};
};

class Verification {
 public:
  Verification(const Schedule& schedule, const VerifyOptions& options)
      : findings_(schedule.file), wiring_(wire(schedule, findings_)) {
    if (!wiring_) return;
    for (const bool in_place : {true, false}) {
      if (!schedule.allows(in_place)) continue;
      auto claim = find_claim(schedule, options, in_place, findings_);
      if (!claim) return;
      auto cells = Cells::lay_out(*wiring_, claim->collective, findings_);
      if (!cells) return;
      placements_.push_back({.claim = *std::move(claim), .cells = *std::move(cells)});
    }
    const std::vector<int> order =
        check_deadlock(schedule, *wiring_, placements_[0].claim, findings_);
    for (const auto check : {&Verification::races, &Verification::results})
      for (Placement& placement : placements_) {
        if (findings_.failed()) return;
        (this->*check)(placement, order);
        if (findings_.failed() && placements_.size() > 1)
          faulty_placement_ = placement.claim.collective.in_place() ? "in place" : "out of place";
      }
  }

  Verdict verdict() const {
    Verdict verdict{.errors = findings_.errors(), .warnings = findings_.warnings()};
    if (!faulty_placement_.empty())
      for (Finding& error : verdict.errors)
        error.diagnostic.message = faulty_placement_ + ", " + error.diagnostic.message;
    // It must be the same collective, with the same root, both ways.
    const auto name = [](const Placement& placement) {
      return placement.computes ? to_string(*placement.computes) : "";
    };
    if (!placements_.empty() && name(placements_.front()) == name(placements_.back()))
      verdict.computes = placements_.front().computes;
    return verdict;
  }

  const Wiring& wiring() const { return wiring_.value(); }  // NOLINT(*-optional-access)

  const Placement& placement(bool in_place) const {
    return in_place ? placements_.front() : placements_.back();
  }

 private:
  void races(Placement& placement, const std::vector<int>& order) {
    const auto count_faults = [&](std::span<const int> other_order) {
      return count_result_faults(wiring(), placement.cells, placement.claim, other_order);
    };
    check_races(wiring(), placement.cells, order, count_faults, findings_);
  }

  void results(Placement& placement, const std::vector<int>& order) {
    placement.computes =
        check_results(wiring(), placement.cells, placement.claim, order, findings_);
  }

  Findings findings_;
  std::optional<Wiring> wiring_;
  std::vector<Placement> placements_;
  std::string faulty_placement_;
};

}  // namespace

Verdict verify(const Schedule& schedule, const VerifyOptions& options) {
  return Verification(schedule, options).verdict();
}

struct VerifiedSchedule::State {
  explicit State(Schedule unverified)
      : schedule(std::move(unverified)),
        verification(schedule, {}),
        verdict(verification.verdict()) {}

  Schedule schedule;
  Verification verification;
  Verdict verdict;
};

VerifiedSchedule::VerifiedSchedule(Schedule schedule)
    : state_(std::make_shared<const State>(std::move(schedule))) {
  std::vector<Diagnostic> diagnostics;
  for (const Finding& error : state_->verdict.errors) diagnostics.push_back(error.diagnostic);
  if (!diagnostics.empty()) throw ProgramError(std::move(diagnostics));
}

VerifiedSchedule VerifiedSchedule::load(const std::string& path) {
  return VerifiedSchedule(read_xml(path));
}

const Schedule& VerifiedSchedule::schedule() const { return state_->schedule; }

const std::vector<Finding>& VerifiedSchedule::warnings() const { return state_->verdict.warnings; }

const Wiring& VerifiedSchedule::wiring() const { return state_->verification.wiring(); }

const Cells& VerifiedSchedule::cells(bool in_place) const {
  return state_->verification.placement(in_place).cells;
}

Collective VerifiedSchedule::collective(bool in_place) const {
  if (!schedule().allows(in_place))
    throw UsageError(Diagnostic{.place = Place(schedule().file),
                                .message = fmt::format("the schedule runs only {}",
                                                       in_place ? "out of place" : "in place")});
  const auto& [claim, layout, computes] = state_->verification.placement(in_place);
  // What looks like a reduce or a gather may also leave results on the other ranks.
  if (computes && !(claim.unspecified && collects_at_root(computes->pattern()))) return *computes;
  const Progress progress = make_progress(wiring(), {.depth = fifo_depth(schedule().protocol)});
  return describe_outcome(claim.collective,
                          Outcome(wiring(), layout, claim.collective, progress.order));
}

}  // namespace tutti
