#include <tutti/compiler/verify/specification.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti {
namespace {

int max_declared_chunks(const Schedule& schedule, BufferKind buffer) {
  int largest = 0;
  for (const Gpu& gpu : schedule.gpus) largest = std::max(largest, gpu.declared(buffer));
  return largest;
}

/// Returns true for a gather or scatter in rccl's form, where nchunksperloop counts one rank's part
/// instead of the whole larger buffer.
bool loop_counts_one_part(const Schedule& schedule, CollectiveKind kind) {
  if (kind != CollectiveKind::gather && kind != CollectiveKind::scatter) return false;
  const BufferKind large = kind == CollectiveKind::gather ? BufferKind::output : BufferKind::input;
  return max_declared_chunks(schedule, large) ==
         std::int64_t{schedule.ranks} * schedule.chunks_per_loop;
}

Specification custom_specification(const Schedule& schedule, CollectiveConfig config) {
  if (schedule.specification) {
    config.chunks = schedule.specification->config().chunks;
    return {.collective = schedule.specification->with_config(config)};
  }
  const Parts sizes{.input = max_declared_chunks(schedule, BufferKind::input),
                    .output = max_declared_chunks(schedule, BufferKind::output)};
  return {.collective = Collective("custom", config, sizes), .sizes_only = true};
}

Specification standard_specification(const Schedule& schedule, CollectiveKind kind,
                                     std::optional<int> root, CollectiveConfig config) {
  const Parts parts = standard_parts(kind, schedule.ranks);
  const int max_parts = std::max(parts.input, parts.output);
  const int divisor = loop_counts_one_part(schedule, kind) ? 1 : max_parts;
  require(schedule.chunks_per_loop % divisor == 0,
          fmt::format("nchunksperloop is {}, but {} needs an equal share for each of {} ranks",
                      schedule.chunks_per_loop, name(kind), schedule.ranks));
  config.chunks = schedule.chunks_per_loop / divisor;
  if (has_root(kind)) config.root = root.value_or(0);
  return {.collective = Collective(kind, config), .any_root = has_root(kind) && !root};
}

}  // namespace

void require_valid_root(const VerifyOptions& options, int ranks, const Findings& findings) {
  if (options.root && (*options.root < 0 || *options.root >= ranks))
    throw UsageError(
        Diagnostic{.place = findings.location(0),
                   .message = fmt::format("root {} is not one of the schedule's ranks, 0 to {}",
                                          *options.root, ranks - 1)});
}

std::optional<Specification> resolve_specification(const Schedule& schedule,
                                                   const VerifyOptions& options, bool in_place,
                                                   Findings& findings) {
  require_valid_root(options, schedule.ranks, findings);
  // A reshard is verified against its layouts, even if its header names a standard collective.
  const CollectiveKind kind =
      options.kind.value_or(schedule.boxes() == nullptr ? schedule.kind : CollectiveKind::custom);
  const CollectiveConfig config{.ranks = schedule.ranks, .in_place = in_place};
  try {
    if (kind == CollectiveKind::custom) return custom_specification(schedule, config);
    return standard_specification(schedule, kind, options.root ? options.root : schedule.root,
                                  config);
  } catch (const ProgramError& error) {
    findings.error(FindingKind::malformed, schedule.line, error.diagnostics()[0].message);
    return std::nullopt;
  }
}

}  // namespace tutti
