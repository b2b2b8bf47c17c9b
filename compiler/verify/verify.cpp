#include <tutti/compiler/analysis/progress.h>
#include <tutti/compiler/schedule/xml.h>
#include <tutti/compiler/verify/outcome.h>
#include <tutti/compiler/verify/recognize.h>
#include <tutti/compiler/verify/verification.h>
#include <tutti/dsl/support/files.h>

#include <fmt/core.h>

#include <utility>

namespace tutti {

std::vector<Target> Verdict::loads_in() const {
  std::vector<Target> targets;
  for (const TargetSupport& loading : loadings)
    if (!loading.refusal) targets.push_back(loading.target);
  return targets;
}

Verdict verify(const Schedule& schedule, const VerifyOptions& options) {
  return Verification(schedule, options).verdict();
}

VerificationError::VerificationError(const Verdict& verdict)
    : ProgramError(diagnostics_of(verdict.errors)), kind_(verdict.errors.front().kind) {}

struct VerifiedSchedule::State {
  State(Schedule unverified, Target target)
      : schedule(std::move(unverified)), verification(schedule, {.target = target}) {}

  Schedule schedule;
  Verification verification;
};

VerifiedSchedule::VerifiedSchedule(Schedule schedule, Target target)
    : state_(std::make_shared<const State>(std::move(schedule), target)) {
  if (!verdict().ok()) throw VerificationError(verdict());
}

VerifiedSchedule VerifiedSchedule::load(const std::string& path) {
  return VerifiedSchedule(read_xml(path));
}

void VerifiedSchedule::save(const std::string& path) const {
  OutputFile file(path);
  write_xml(schedule(), [&](std::string_view piece) { file.write(piece); });
  file.commit();
}

bool VerifiedSchedule::allows(bool in_place) const { return schedule().allows(in_place); }

const Schedule& VerifiedSchedule::schedule() const { return state_->schedule; }

const Verdict& VerifiedSchedule::verdict() const { return state_->verification.verdict(); }

const StepGraph& VerifiedSchedule::step_graph() const { return state_->verification.step_graph(); }

const std::vector<std::int64_t>& VerifiedSchedule::loads() const {
  return state_->verification.loads();
}

Collective VerifiedSchedule::collective(bool in_place) const {
  if (!allows(in_place))
    throw UsageError(Diagnostic{.place = FileLocation(schedule().file),
                                .message = fmt::format("the schedule runs only {}",
                                                       in_place ? "out of place" : "in place")});
  const auto& [claim, layout, computes] = state_->verification.placement(in_place);
  // What looks like a reduce or a gather may also leave results on the other ranks.
  if (computes && !(claim.unspecified && collects_at_root(computes->kind()))) return *computes;
  const Progress progress = make_progress(step_graph(), {.depth = fifo_depth(schedule().protocol)});
  // In place, files often declare only the input.
  const Parts declared = claim.collective.max_parts();
  const Collective sizes(
      "custom", claim.collective.config(),
      {declared.input, in_place && declared.output == 0 ? declared.input : declared.output});
  return describe_outcome(sizes, Outcome(step_graph(), layout, sizes, progress.order),
                          schedule().file);
}

}  // namespace tutti
