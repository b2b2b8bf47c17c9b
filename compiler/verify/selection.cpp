#include <tutti/compiler/verify/selection.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti {
namespace {

/// The largest size that it selects the schedule for, if there is one.
std::optional<std::int64_t> largest_size(const Schedule& schedule, const TargetRules& rules) {
  if (rules.has_first_header) return schedule.max_bytes.value_or(first_header_max_bytes) - 1;
  return schedule.max_bytes == 0 ? std::nullopt : schedule.max_bytes;
}

std::optional<std::string> find_obstacle(const Schedule& schedule, const TargetRules& rules) {
  const CollectiveKind kind = schedule.kind;
  if (!rules.calls_gather_and_scatter &&
      (kind == CollectiveKind::gather || kind == CollectiveKind::scatter))
    return fmt::format("no {} goes through a schedule there", name(kind));
  if (rules.has_first_header && kind == CollectiveKind::alltoall && schedule.in_place)
    return "it refuses an alltoall in place";
  if (!rules.has_first_header && !schedule.in_place && schedule.out_of_place != true)
    return "inplace and outofplace are both 0";
  if (rules.has_first_header && schedule.max_bytes == 0) return "a maxBytes of 0 means never there";

  // The smallest element has one byte.
  const auto most = largest_size(schedule, rules);
  const std::int64_t least = std::max<std::int64_t>(schedule.min_bytes.value_or(0), 1);
  if (most && *most < least) return "no size lies between minBytes and maxBytes";
  if (most && *most - *most % schedule.chunks_per_loop < least)
    return fmt::format("no size between minBytes and maxBytes divides into {} chunks",
                       schedule.chunks_per_loop);
  return std::nullopt;
}

}  // namespace

Selection find_selection(const Schedule& schedule, const TargetRules& rules) {
  if (auto obstacle = find_obstacle(schedule, rules)) return {.never = std::move(obstacle)};

  std::string calls = schedule.in_place ? "in place" : "out of place";
  if (schedule.in_place && schedule.allows(false) && !rules.has_first_header)
    calls = "in and out of place";
  if (schedule.min_bytes > 0) calls += ", from " + format_size(schedule.min_bytes.value_or(0));
  if (const auto most = largest_size(schedule, rules))
    calls += rules.has_first_header ? ", below " + format_size(*most + 1)
                                    : ", up to " + format_size(*most);
  if (rules.counts_one_part_of(schedule.kind)) calls += " a rank";
  if (rules.has_first_header && schedule.kind == CollectiveKind::allreduce)
    calls += ", if NCCL_ALGO has MSCCL";
  return {.calls = std::move(calls)};
}

int count_multiple(const Schedule& schedule, const Collective& collective) {
  return collective.kind() == CollectiveKind::custom ? schedule.chunks_per_loop
                                                     : collective.config().chunks;
}

}  // namespace tutti
