#include <tutti/compiler/schedule/schedule.h>
#include <tutti/dsl/support/text.h>
#include <tutti/runtime/comm/algorithm_selector.h>
#include <tutti/runtime/comm/built_in_choice.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti {
namespace {

std::string describe_size_range(const AlgorithmSelector::Candidate& candidate) {
  if (candidate.max_bytes == INT64_MAX)
    return candidate.min_bytes == 0
               ? "every size"
               : fmt::format("sizes from {}", format_size(candidate.min_bytes));
  return fmt::format("sizes from {} to {}", format_size(candidate.min_bytes),
                     format_size(candidate.max_bytes));
}

std::string schedule_display_name(const VerifiedSchedule& loaded) {
  const Schedule& schedule = loaded.schedule();
  return schedule.file.empty() ? schedule.name.value_or("a schedule with no name") : schedule.file;
}

/// Describes the first property of `candidate` that does not match `query`: its root, its in-place
/// mode or its size range.
std::string describe_mismatch(const AlgorithmSelector::Candidate& candidate,
                              const AlgorithmSelector::Query& query) {
  if (candidate.root != query.root) return fmt::format("root {}", candidate.root);
  if (candidate.in_place != query.in_place)
    return candidate.in_place ? "calls in place" : "calls out of place";
  return describe_size_range(candidate);
}

}  // namespace

AlgorithmSelector::Candidate AlgorithmSelector::built_in(const Query& query) const {
  const BuiltInChoice choice =
      choose_built_in(query.kind, query.bytes, {.ranks = ranks_, .backend = backend_});
  const auto root = has_root(query.kind) ? std::optional(query.root) : std::nullopt;
  const PlanRequest::BuiltIn request{choice.program, choice.program_for_unregistered, root,
                                     choice.protocol};
  return {
      query.root, query.in_place, choice.min_bytes, choice.max_bytes, {request, query.in_place}};
}

void AlgorithmSelector::add(const std::shared_ptr<Plan::State>& plan) {
  const Collective& collective = plan->collective;
  const Schedule& schedule = plan->schedule.schedule();
  if (schedule.kind == CollectiveKind::custom || schedule.boxes() != nullptr) return;
  // A schedule's `min_bytes` and `max_bytes` measure `chunks_per_loop` chunks. That is normally the
  // larger buffer, but in RCCL's gather and scatter it is one rank's part. A Query always measures
  // the larger buffer, so scale the range to that.
  const Parts parts = collective.max_parts();
  const std::int64_t scale =
      std::max(parts.input, parts.output) * collective.config().chunks / schedule.chunks_per_loop;
  const auto scaled = [&](std::int64_t bytes) {
    return std::min(bytes, INT64_MAX / scale) * scale;
  };
  const std::int64_t max_bytes = schedule.max_bytes.value_or(0);

  std::vector<Candidate>& candidates = candidates_[static_cast<int>(collective.kind())];
  for (const bool in_place : {false, true}) {
    if (!schedule.allows(in_place)) continue;
    const Candidate candidate{.root = collective.config().root,
                              .in_place = in_place,
                              .min_bytes = scaled(schedule.min_bytes.value_or(0)),
                              .max_bytes = max_bytes == 0 ? INT64_MAX : scaled(max_bytes),
                              .request = {plan->schedule, in_place},
                              .plan = in_place == collective.in_place() ? plan : nullptr};
    // Drop the older candidates that can never be chosen, because the new one matches all their
    // calls.
    std::erase_if(candidates, [&](const Candidate& old) {
      const auto covers = [&](std::int64_t bytes) {
        return candidate.matches({collective.kind(), old.root, old.in_place, bytes});
      };
      return covers(old.min_bytes) && covers(old.max_bytes);
    });
    candidates.insert(candidates.begin(), candidate);
  }
}

AlgorithmChoice AlgorithmSelector::explain(const Query& query, bool has_unregistered_buffer) const {
  std::string skipped;
  for (const Candidate& candidate : candidates_[static_cast<int>(query.kind)]) {
    const auto* loaded = std::get_if<VerifiedSchedule>(&candidate.request.source);
    if (loaded == nullptr) continue;
    if (candidate.matches(query))
      return {schedule_display_name(*loaded), false,
              fmt::format("it was loaded for {}{}", describe_size_range(candidate), skipped)};
    if (loaded->schedule().allows(query.in_place) == (candidate.in_place == query.in_place))
      skipped += fmt::format("; {} is for {}", schedule_display_name(*loaded),
                             describe_mismatch(candidate, query));
  }
  const Candidate candidate = built_in(query);
  const auto& request = std::get<PlanRequest::BuiltIn>(candidate.request.source);
  const bool uses_alternative =
      has_unregistered_buffer && !request.program_for_unregistered.empty();
  return {std::string(uses_alternative ? request.program_for_unregistered : request.program), true,
          fmt::format("it is built in for {} on {}{}", describe_size_range(candidate),
                      pluralize(ranks_, "rank"), skipped)};
}

}  // namespace tutti
