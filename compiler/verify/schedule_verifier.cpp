#include <tutti/compiler/schedule/standard_form.h>
#include <tutti/compiler/verify/races.h>
#include <tutti/compiler/verify/reshard/boxes.h>
#include <tutti/compiler/verify/reshard/step_elements.h>
#include <tutti/compiler/verify/results.h>
#include <tutti/compiler/verify/schedule_verifier.h>
#include <tutti/compiler/verify/selection.h>
#include <tutti/compiler/verify/size_limit.h>
#include <tutti/compiler/verify/target_hazards.h>
#include <tutti/compiler/verify/target_support.h>
#include <tutti/dsl/support/enumerator.h>

#include <fmt/core.h>

#include <functional>
#include <utility>

namespace tutti {

ScheduleVerifier::ScheduleVerifier(const Schedule& schedule, const VerifyOptions& options)
    : schedule_(schedule), findings_(schedule.file) {
  checked_enumerator(options.target, target_names, "Target");
  const bool well_formed = check_structure(options);
  if (well_formed) {
    deadlock_ = check_deadlock(schedule, step_graph_, modes_[0].spec.collective.kind(),
                               rules_of(options.target), findings_);
    check_dataflow();
  }
  verdict_.errors = findings_.errors();
  if (well_formed) check_targets(options.target);
  verdict_.warnings = findings_.warnings();
}

bool ScheduleVerifier::check_structure(const VerifyOptions& options) {
  const DiagnosticHandler malformed = findings_.handler(FindingKind::malformed);
  std::optional<StepGraph> step_graph = build_step_graph(schedule_, malformed);
  if (!step_graph) return false;
  step_graph_ = *std::move(step_graph);
  // Out of place goes first. It starts with fewer chunks defined, so an `uninitialized` error in
  // either mode is found before any `wrong-result`.
  for (const bool in_place : {false, true}) {
    if (!schedule_.allows(in_place)) continue;
    std::optional<Specification> spec =
        resolve_specification(schedule_, options, in_place, findings_);
    if (!spec) return false;
    std::optional<ChunkNumbering> chunk_ids =
        ChunkNumbering::build(step_graph_, spec->collective, malformed);
    if (!chunk_ids) return false;
    if (auto excess = find_size_limit_error(schedule_, spec->collective)) {
      findings_.error(FindingKind::malformed, schedule_.line, *std::move(excess),
                      "use fewer, larger chunks");
      return false;
    }
    if (!check_reshard(spec->collective)) return false;
    modes_.push_back({.spec = *std::move(spec), .chunk_ids = *std::move(chunk_ids)});
  }
  return true;
}

bool ScheduleVerifier::check_reshard(const Collective& expected) {
  if (expected.boxes() == nullptr) return true;
  check_boxes(expected, *expected.boxes(), schedule_.line, findings_);
  if (findings_.failed()) return false;

  const Parts parts = expected.max_parts();
  if (const int chunks = std::max(parts.input, parts.output) * expected.config().chunks;
      schedule_.chunks_per_loop != chunks)
    findings_.error(FindingKind::malformed, schedule_.line,
                    fmt::format("nchunksperloop is {}, but the largest buffer has {} chunks",
                                schedule_.chunks_per_loop, chunks));
  if (schedule_.kind != CollectiveKind::custom) {
    standard_form_ = standard_form(expected);
    if (!standard_form_ || standard_form_->kind() != schedule_.kind)
      findings_.error(
          FindingKind::malformed, schedule_.line,
          fmt::format("coll is {}, but this reshard is not that collective", schedule_.coll()),
          R"(write coll="custom")");
  }
  return !findings_.failed();
}

void ScheduleVerifier::check_dataflow() {
  const auto for_each_mode = [&](const std::function<void(InPlaceMode&)>& check) {
    for (InPlaceMode& mode : modes_) {
      if (findings_.failed()) return;
      if (modes_.size() > 1)
        findings_.set_error_prefix(mode.spec.collective.in_place() ? "in place, "
                                                                   : "out of place, ");
      check(mode);
    }
  };
  for_each_mode([&](const InPlaceMode& mode) {
    const auto count_errors = [&](std::span<const int> order) {
      return count_result_errors(step_graph_, mode.chunk_ids, mode.spec, order);
    };
    check_races(step_graph_, mode.chunk_ids, deadlock_.order, count_errors, findings_);
  });
  for_each_mode([&](InPlaceMode& mode) {
    mode.computes = check_results(schedule_, step_graph_, mode.chunk_ids, mode.spec,
                                  deadlock_.order, findings_);
    const auto& first = modes_.front().computes;
    const bool agrees = first && mode.computes && to_string(*first) == to_string(*mode.computes);
    verdict_.computes = agrees ? first : std::nullopt;
  });
  for_each_mode([&](const InPlaceMode& mode) {
    if (mode.spec.collective.boxes() == nullptr) return;
    step_elements_ = compute_step_elements(step_graph_, mode.chunk_ids, mode.spec.collective,
                                           deadlock_.order, findings_);
    if (standard_form_) verdict_.computes = standard_form_;
  });
}

void ScheduleVerifier::check_targets(Target target) {
  const Collective& expected = standard_form_ ? *standard_form_ : modes_[0].spec.collective;
  verdict_.count_multiple = count_multiple(schedule_, expected);
  const bool is_correct = verdict_.ok();
  for (const Target runtime : msccl_runtimes) {
    const TargetRules& rules = rules_of(runtime);
    const bool is_required = runtime == target && is_correct;
    std::vector<Diagnostic> reasons =
        check_target_support(schedule_, step_graph_, expected, rules, !is_required);
    TargetSupport& support = verdict_.loadings.emplace_back();
    support.target = runtime;
    if (reasons.empty())
      support.selection = find_selection(schedule_, rules);
    else
      support.refusal = reasons.front();
    if (!is_required) continue;
    for (Diagnostic& reason : reasons) {
      reason.message = fmt::format("this does not fit {}: {}", name(runtime), reason.message);
      verdict_.errors.push_back({FindingKind::target, std::move(reason)});
    }
  }
  if (!verdict_.ok()) return;

  std::vector<const ChunkNumbering*> numberings;
  for (const InPlaceMode& mode : modes_) numberings.push_back(&mode.chunk_ids);
  warn_of_target_hazards(
      schedule_, step_graph_, verdict_.computes.value_or(expected), numberings, deadlock_,
      target == Target::tutti ? verdict_.loads_in() : std::vector{target}, findings_);
}

}  // namespace tutti
