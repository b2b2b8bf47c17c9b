#include <tutti/compiler/verify/proportion.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

namespace tutti {

std::optional<std::string> find_disproportion(const Schedule& schedule,
                                              std::int64_t buffer_chunks) {
  std::int64_t steps = 0;
  std::int64_t chunks = buffer_chunks;
  for (const Gpu& gpu : schedule.gpus)
    for (const ThreadBlock& block : gpu.blocks) {
      steps += std::ssize(block.steps);
      for (const Step& step : block.steps) chunks += step.count;
    }
  if (const auto& own = schedule.specification)
    chunks += own->listed_sources() * own->shape().chunks;

  const std::int64_t most = limits::free_chunks + limits::chunks_a_step * steps;
  if (chunks <= most) return std::nullopt;
  return fmt::format("its buffers and counts come to {} chunks, past the limit of {} for {}",
                     chunks, most, counted(steps, "step"));
}

}  // namespace tutti
