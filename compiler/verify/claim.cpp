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
bool counts_one_part(const Schedule& schedule, Pattern pattern) {
  if (pattern != Pattern::gather && pattern != Pattern::scatter) return false;
  const BufferKind large = pattern == Pattern::gather ? BufferKind::output : BufferKind::input;
  return largest_declared(schedule, large) ==
         std::int64_t{schedule.ranks} * schedule.chunks_per_loop;
}

Claim custom_claim(const Schedule& schedule, Shape shape) {
  if (schedule.specification) {
    shape.chunks = schedule.specification->shape().chunks;
    return {.collective = schedule.specification->reshaped(shape)};
  }
  const Parts sizes{.input = largest_declared(schedule, BufferKind::input),
                    .output = largest_declared(schedule, BufferKind::output)};
  return {.collective = Collective("custom", shape, sizes), .unspecified = true};
}

Claim standard_claim(const Schedule& schedule, Pattern pattern, std::optional<int> root,
                     Shape shape) {
  const Parts parts = standard_parts(pattern, schedule.ranks);
  const int most = std::max(parts.input, parts.output);
  const int divisor = counts_one_part(schedule, pattern) ? 1 : most;
  require(schedule.chunks_per_loop % divisor == 0,
          fmt::format("nchunksperloop is {}, but {} needs an equal share for each of {} ranks",
                      schedule.chunks_per_loop, name(pattern), schedule.ranks));
  shape.chunks = schedule.chunks_per_loop / divisor;
  if (has_root(pattern)) shape.root = root.value_or(0);
  return {.collective = Collective(pattern, shape), .any_root = has_root(pattern) && !root};
}

}  // namespace

std::optional<Claim> find_claim(const Schedule& schedule, const VerifyOptions& options,
                                bool in_place, Findings& findings) {
  if (options.root && (*options.root < 0 || *options.root >= schedule.ranks))
    throw UsageError(Diagnostic{.place = findings.at(0),
                                .message = fmt::format("root {} is not one of its ranks, 0 to {}",
                                                       *options.root, schedule.ranks - 1)});
  // A reshard is held against its layouts, whatever its header calls it.
  const Pattern pattern =
      options.pattern.value_or(schedule.boxes() == nullptr ? schedule.pattern : Pattern::custom);
  const Shape shape{.ranks = schedule.ranks, .in_place = in_place};
  try {
    if (pattern == Pattern::custom) return custom_claim(schedule, shape);
    return standard_claim(schedule, pattern, options.root ? options.root : schedule.root, shape);
  } catch (const ProgramError& error) {
    findings.error(FindingKind::malformed, schedule.line, error.diagnostics()[0].message);
    return std::nullopt;
  }
}

}  // namespace tutti
