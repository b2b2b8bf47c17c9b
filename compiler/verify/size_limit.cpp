#include <tutti/compiler/verify/size_limit.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti {

namespace {

/// Returns the chunks of one rank that count toward the limit, and adds its steps to `steps`.
std::int64_t count_rank_chunks(const Gpu& gpu, const Collective& collective, std::int64_t& steps) {
  std::int64_t counts = 0;
  int scratch = 0;
  for (const ThreadBlock& block : gpu.blocks)
    for (const Step& step : block.steps) {
      ++steps;
      counts += step.count;
      for (const Address at : {step.src, step.dst})
        if (at.buffer == BufferKind::scratch) scratch = std::max(scratch, at.offset + step.count);
    }
  const bool has_output =
      collective.has_output(gpu.id) || collective.kind() == CollectiveKind::custom;
  return counts + scratch + (collective.has_input(gpu.id) ? collective.input_chunks(gpu.id) : 0) +
         (has_output ? collective.output_chunks(gpu.id) : 0);
}

}  // namespace

std::optional<std::string> find_size_limit_error(const Schedule& schedule,
                                                 const Collective& collective) {
  std::int64_t steps = 0;
  std::int64_t chunks = collective.listed_sources() * collective.config().chunks;
  for (const Gpu& gpu : schedule.gpus) chunks += count_rank_chunks(gpu, collective, steps);

  const std::int64_t max_chunks = limits::base_chunks + limits::chunks_per_step * steps;
  if (chunks <= max_chunks) return std::nullopt;
  return fmt::format("the buffers and step counts come to {} chunks, past the limit of {} for {}",
                     chunks, max_chunks, pluralize(steps, "step"));
}

}  // namespace tutti
