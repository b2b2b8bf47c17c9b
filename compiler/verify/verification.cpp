#include <tutti/compiler/schedule/standard_form.h>
#include <tutti/compiler/verify/loading.h>
#include <tutti/compiler/verify/pitfalls.h>
#include <tutti/compiler/verify/proportion.h>
#include <tutti/compiler/verify/races.h>
#include <tutti/compiler/verify/reshard/boxes.h>
#include <tutti/compiler/verify/reshard/loads.h>
#include <tutti/compiler/verify/results.h>
#include <tutti/compiler/verify/selection.h>
#include <tutti/compiler/verify/verification.h>

#include <fmt/core.h>

#include <functional>
#include <utility>

namespace tutti {

Verification::Verification(const Schedule& schedule, const VerifyOptions& options)
    : schedule_(schedule), findings_(schedule.file) {
  const bool well_formed = check_form(options);
  if (well_formed) {
    liveness_ = check_deadlock(schedule, step_graph_, placements_[0].claim.collective.kind(),
                               rules_of(options.target), findings_);
    check_meaning();
  }
  verdict_.errors = findings_.errors();
  if (well_formed) check_runtimes(options.target);
  verdict_.warnings = findings_.warnings();
}

bool Verification::check_form(const VerifyOptions& options) {
  const DiagnosticHandler malformed = findings_.handler(FindingKind::malformed);
  std::optional<StepGraph> step_graph = build_step_graph(schedule_, malformed);
  if (!step_graph) return false;
  step_graph_ = *std::move(step_graph);
  // Out of place starts with less defined, so it finds any `uninitialized` before a `wrong-result`.
  for (const bool in_place : {false, true}) {
    if (!schedule_.allows(in_place)) continue;
    std::optional<Claim> claim = find_claim(schedule_, options, in_place, findings_);
    if (!claim) return false;
    std::optional<ChunkNumbering> cells =
        ChunkNumbering::build(step_graph_, claim->collective, malformed);
    if (!cells) return false;
    if (auto excess = find_disproportion(schedule_, claim->collective)) {
      findings_.error(FindingKind::malformed, schedule_.line, *std::move(excess),
                      "use fewer, larger chunks");
      return false;
    }
    if (!check_reshard(claim->collective)) return false;
    placements_.push_back({.claim = *std::move(claim), .cells = *std::move(cells)});
  }
  return true;
}

bool Verification::check_reshard(const Collective& claimed) {
  if (claimed.boxes() == nullptr) return true;
  check_boxes(claimed, *claimed.boxes(), schedule_.line, findings_);
  if (findings_.failed()) return false;

  const Parts parts = claimed.max_parts();
  if (const int chunks = std::max(parts.input, parts.output) * claimed.config().chunks;
      schedule_.chunks_per_loop != chunks)
    findings_.error(FindingKind::malformed, schedule_.line,
                    fmt::format("nchunksperloop is {}, but the largest buffer's boxes make {}",
                                schedule_.chunks_per_loop, chunks));
  if (schedule_.kind != CollectiveKind::custom) {
    standard_ = standard_form(claimed);
    if (!standard_ || standard_->kind() != schedule_.kind)
      findings_.error(FindingKind::malformed, schedule_.line,
                      fmt::format("coll is {}, which this reshard is not", schedule_.coll()),
                      R"(write coll="custom")");
  }
  return !findings_.failed();
}

void Verification::check_meaning() {
  const auto check_each = [&](const std::function<void(Placement&)>& check) {
    for (Placement& placement : placements_) {
      if (findings_.failed()) return;
      if (placements_.size() > 1)
        findings_.introduce_errors(placement.claim.collective.in_place() ? "in place, "
                                                                         : "out of place, ");
      check(placement);
    }
  };
  check_each([&](const Placement& placement) {
    const auto count_faults = [&](std::span<const int> order) {
      return count_result_faults(step_graph_, placement.cells, placement.claim, order);
    };
    check_races(step_graph_, placement.cells, liveness_.order, count_faults, findings_);
  });
  check_each([&](Placement& placement) {
    placement.computes = check_results(schedule_, step_graph_, placement.cells, placement.claim,
                                       liveness_.order, findings_);
    const auto& first = placements_.front().computes;
    const bool agrees =
        first && placement.computes && to_string(*first) == to_string(*placement.computes);
    verdict_.computes = agrees ? first : std::nullopt;
  });
  check_each([&](const Placement& placement) {
    if (placement.claim.collective.boxes() == nullptr) return;
    loads_ = find_loads(step_graph_, placement.cells, placement.claim.collective, liveness_.order,
                        findings_);
    if (standard_) verdict_.computes = standard_;
  });
}

void Verification::check_runtimes(Target target) {
  const Collective& claimed = standard_ ? *standard_ : placements_[0].claim.collective;
  verdict_.count_multiple = count_multiple(schedule_, claimed);
  const bool right = verdict_.ok();
  for (const Target runtime : runtimes) {
    const TargetRules& rules = rules_of(runtime);
    const bool asked = runtime == target && right;
    std::vector<Diagnostic> refusals =
        check_loading(schedule_, step_graph_, claimed, rules, !asked);
    TargetSupport& loading = verdict_.loadings.emplace_back();
    loading.target = runtime;
    if (refusals.empty())
      loading.selection = find_selection(schedule_, rules);
    else
      loading.refusal = refusals.front();
    if (!asked) continue;
    for (Diagnostic& refusal : refusals) {
      refusal.message = fmt::format("this does not fit {}: {}", name(runtime), refusal.message);
      verdict_.errors.push_back({FindingKind::target, std::move(refusal)});
    }
  }
  if (!verdict_.ok()) return;

  std::vector<const ChunkNumbering*> cells;
  for (const Placement& placement : placements_) cells.push_back(&placement.cells);
  warn_of_pitfalls(schedule_, step_graph_, verdict_.computes.value_or(claimed), cells, liveness_,
                   target == Target::tutti ? verdict_.loads_in() : std::vector{target}, findings_);
}

}  // namespace tutti
