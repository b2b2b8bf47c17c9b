#include <tutti/compiler/schedule/schedule.h>
#include <tutti/dsl/support/text.h>
#include <tutti/runtime/comm/algorithm_selector.h>
#include <tutti/runtime/comm/built_in_choice.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti {
namespace {

std::string sizes_of(const AlgorithmSelector::Entry& entry) {
  if (entry.max_bytes == INT64_MAX)
    return entry.min_bytes == 0 ? "every size"
                                : fmt::format("sizes from {}", format_size(entry.min_bytes));
  return fmt::format("sizes from {} to {}", format_size(entry.min_bytes),
                     format_size(entry.max_bytes));
}

std::string name_of(const VerifiedSchedule& loaded) {
  const Schedule& schedule = loaded.schedule();
  return schedule.file.empty() ? schedule.name.value_or("a schedule with no name") : schedule.file;
}

std::string why_not(const AlgorithmSelector::Entry& entry, const AlgorithmSelector::Query& query) {
  if (entry.root != query.root) return fmt::format("root {}", entry.root);
  if (entry.in_place != query.in_place)
    return entry.in_place ? "calls in place" : "calls out of place";
  return sizes_of(entry);
}

}  // namespace

AlgorithmSelector::Entry AlgorithmSelector::built_in(const Query& query) const {
  const BuiltInChoice choice = choose_built_in(query.kind, query.bytes, ranks_, backend_);
  const auto root = has_root(query.kind) ? std::optional(query.root) : std::nullopt;
  const PlanRequest::BuiltIn request{choice.program, choice.program_for_ordinary_memory, root,
                                     choice.protocol};
  return {
      query.root, query.in_place, choice.min_bytes, choice.max_bytes, {request, query.in_place}};
}

void AlgorithmSelector::add(const std::shared_ptr<Plan::State>& plan) {
  const Collective& collective = plan->collective;
  const Schedule& schedule = plan->schedule.schedule();
  if (schedule.kind == CollectiveKind::custom || schedule.boxes() != nullptr) return;
  // In rccl's gather and scatter, the sizes count one rank's part.
  const Parts parts = collective.max_parts();
  const std::int64_t scale =
      std::max(parts.input, parts.output) * collective.config().chunks / schedule.chunks_per_loop;
  const auto scaled = [&](std::int64_t bytes) {
    return std::min(bytes, INT64_MAX / scale) * scale;
  };
  const std::int64_t most = schedule.max_bytes.value_or(0);

  std::vector<Entry>& entries = entries_[static_cast<int>(collective.kind())];
  for (const bool in_place : {false, true}) {
    if (!schedule.allows(in_place)) continue;
    const Entry entry{.root = collective.config().root,
                      .in_place = in_place,
                      .min_bytes = scaled(schedule.min_bytes.value_or(0)),
                      .max_bytes = most == 0 ? INT64_MAX : scaled(most),
                      .request = {plan->schedule, in_place},
                      .plan = in_place == collective.in_place() ? plan : nullptr};
    // What can never be chosen again is let go.
    std::erase_if(entries, [&](const Entry& old) {
      const auto covers = [&](std::int64_t bytes) {
        return entry.meets({collective.kind(), old.root, old.in_place, bytes});
      };
      return covers(old.min_bytes) && covers(old.max_bytes);
    });
    entries.insert(entries.begin(), entry);
  }
}

AlgorithmChoice AlgorithmSelector::explain(const Query& query, bool has_ordinary_memory) const {
  std::string passed_over;
  for (const Entry& entry : entries_[static_cast<int>(query.kind)]) {
    const auto* loaded = std::get_if<VerifiedSchedule>(&entry.request.what);
    if (loaded == nullptr) continue;
    if (entry.meets(query))
      return {name_of(*loaded), false,
              fmt::format("it was loaded for {}{}", sizes_of(entry), passed_over)};
    if (loaded->schedule().allows(query.in_place) == (entry.in_place == query.in_place))
      passed_over += fmt::format("; {} is for {}", name_of(*loaded), why_not(entry, query));
  }
  const Entry entry = built_in(query);
  const auto& request = std::get<PlanRequest::BuiltIn>(entry.request.what);
  const bool uses_other = has_ordinary_memory && !request.program_for_ordinary_memory.empty();
  return {std::string(uses_other ? request.program_for_ordinary_memory : request.program), true,
          fmt::format("it is built in for {} on {}{}", sizes_of(entry), pluralize(ranks_, "rank"),
                      passed_over)};
}

}  // namespace tutti
