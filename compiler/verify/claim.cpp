#include <tutti/compiler/verify/claim.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti {
namespace {

int largest_declared(const Schedule& schedule, BufferKind buffer) {
  int largest = 0;
  for (const Gpu& gpu : schedule.gpus) largest = std::max(largest, gpu.declared(buffer));
  return largest;
}

/// In rccl's gather and scatter, nchunksperloop counts one rank's part.
bool counts_one_part(const Schedule& schedule, CollectiveKind kind) {
  if (kind != CollectiveKind::gather && kind != CollectiveKind::scatter) return false;
  const BufferKind large = kind == CollectiveKind::gather ? BufferKind::output : BufferKind::input;
  return largest_declared(schedule, large) ==
         std::int64_t{schedule.ranks} * schedule.chunks_per_loop;
}

Claim custom_claim(const Schedule& schedule, CollectiveConfig config) {
  if (schedule.specification) {
    config.chunks = schedule.specification->config().chunks;
    return {.collective = schedule.specification->with_config(config)};
  }
  const Parts sizes{.input = largest_declared(schedule, BufferKind::input),
                    .output = largest_declared(schedule, BufferKind::output)};
  return {.collective = Collective("custom", config, sizes), .unspecified = true};
}

Claim standard_claim(const Schedule& schedule, CollectiveKind kind, std::optional<int> root,
                     CollectiveConfig config) {
  const Parts parts = standard_parts(kind, schedule.ranks);
  const int most = std::max(parts.input, parts.output);
  const int divisor = counts_one_part(schedule, kind) ? 1 : most;
  require(schedule.chunks_per_loop % divisor == 0,
          fmt::format("nchunksperloop is {}, but {} needs an equal share for each of {} ranks",
                      schedule.chunks_per_loop, name(kind), schedule.ranks));
  config.chunks = schedule.chunks_per_loop / divisor;
  if (has_root(kind)) config.root = root.value_or(0);
  return {.collective = Collective(kind, config), .any_root = has_root(kind) && !root};
}

}  // namespace

std::optional<Claim> find_claim(const Schedule& schedule, const VerifyOptions& options,
                                bool in_place, Findings& findings) {
  if (options.root && (*options.root < 0 || *options.root >= schedule.ranks))
    throw UsageError(Diagnostic{.place = findings.at(0),
                                .message = fmt::format("root {} is not one of its ranks, 0 to {}",
                                                       *options.root, schedule.ranks - 1)});
  // A reshard is held against its layouts, whatever its header calls it.
  const CollectiveKind kind =
      options.kind.value_or(schedule.boxes() == nullptr ? schedule.kind : CollectiveKind::custom);
  const CollectiveConfig config{.ranks = schedule.ranks, .in_place = in_place};
  try {
    if (kind == CollectiveKind::custom) return custom_claim(schedule, config);
    return standard_claim(schedule, kind, options.root ? options.root : schedule.root, config);
  } catch (const ProgramError& error) {
    findings.error(FindingKind::malformed, schedule.line, error.diagnostics()[0].message);
    return std::nullopt;
  }
}

}  // namespace tutti
