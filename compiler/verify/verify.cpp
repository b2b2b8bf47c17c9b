#include <tutti/compiler/analysis/dry_run.h>
#include <tutti/compiler/verify/mscclpp_file.h>
#include <tutti/compiler/verify/recognize.h>
#include <tutti/compiler/verify/schedule_verifier.h>
#include <tutti/compiler/verify/symbolic_state.h>

#include <fmt/core.h>

#include <utility>

namespace tutti {

std::vector<Target> Verdict::loads_in() const {
  std::vector<Target> targets;
  for (const TargetSupport& support : loadings)
    if (!support.refusal) targets.push_back(support.target);
  return targets;
}

Verdict verify(const Schedule& schedule, const VerifyOptions& options) {
  return ScheduleVerifier(schedule, options).verdict();
}

VerificationError::VerificationError(const Verdict& verdict)
    : ProgramError(diagnostics_of(verdict.errors)), kind_(verdict.errors.front().kind) {}

struct VerifiedSchedule::State {
  State(Schedule unverified, Target target)
      : schedule(std::move(unverified)), verifier(schedule, {.target = target}) {}

  Schedule schedule;
  ScheduleVerifier verifier;
};

VerifiedSchedule::VerifiedSchedule(Schedule schedule, Target target)
    : state_(std::make_shared<const State>(std::move(schedule), target)) {
  if (!verdict().ok()) throw VerificationError(verdict());
}

VerifiedSchedule VerifiedSchedule::with_mscclpp_file(MscclppFile file) const {
  VerifiedSchedule copy = *this;
  copy.mscclpp_file_ = std::make_shared<const MscclppFile>(std::move(file));
  return copy;
}

bool VerifiedSchedule::allows(bool in_place) const { return schedule().allows(in_place); }

const Schedule& VerifiedSchedule::schedule() const { return state_->schedule; }

const Verdict& VerifiedSchedule::verdict() const {
  return mscclpp_file_ ? mscclpp_file_->verdict : state_->verifier.verdict();
}

const StepGraph& VerifiedSchedule::step_graph() const { return state_->verifier.step_graph(); }

const std::vector<std::int64_t>& VerifiedSchedule::step_elements() const {
  return state_->verifier.step_elements();
}

Collective VerifiedSchedule::collective(bool in_place) const {
  if (!allows(in_place))
    throw UsageError(Diagnostic{.place = FileLocation(schedule().file),
                                .message = fmt::format("the schedule runs only {}",
                                                       in_place ? "out of place" : "in place")});
  const auto& [spec, chunk_ids, computes] = state_->verifier.mode(in_place);
  // A custom schedule that was recognized as a reduce or a gather may also leave results on ranks
  // other than the root, so its collective is inferred below.
  if (computes && !(spec.sizes_only && collects_at_root(computes->kind()))) return *computes;
  const DryRunResult run = dry_run(step_graph(), {.depth = fifo_depth(schedule().protocol)});
  // In-place files often declare only the size of the input.
  const Parts declared = spec.collective.max_parts();
  const Collective sizes(
      "custom", spec.collective.config(),
      {declared.input, in_place && declared.output == 0 ? declared.input : declared.output});
  const std::optional<ChunkNumbering> numbering = ChunkNumbering::build(step_graph(), sizes);
  if (!numbering) throw InternalError("a verified schedule does not fit its buffers");
  const SymbolicState state(step_graph(), *numbering, sizes, run.order);
  return infer_custom_collective(sizes, state.outputs(), schedule().file);
}

}  // namespace tutti
