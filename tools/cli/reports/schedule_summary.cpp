#include <tutti/compiler/schedule/schedule.h>
#include <tutti/compiler/verify/mscclpp_file.h>
#include <tutti/dsl/support/text.h>
#include <tutti/tools/cli/reports/schedule_summary.h>

#include <fmt/core.h>

namespace tutti::cli {

std::string display_name(const Schedule& schedule) {
  return schedule.file.empty() ? schedule.name.value_or("") : schedule.file;
}

std::string summarize(const VerifiedSchedule& verified) {
  const Schedule& schedule = verified.schedule();
  return fmt::format("{} on {}, {}: {}", to_string(verified.collective(schedule.in_place)),
                     pluralize(schedule.ranks, "rank"),
                     schedule.in_place ? "in place" : "out of place", describe_size(verified));
}

std::string describe_size(const VerifiedSchedule& verified) {
  if (const MscclppFile* plan = verified.mscclpp_file())
    return fmt::format("{} in {}, verified", pluralize(plan->operations, "operation"),
                       pluralize(plan->blocks, "thread block"));
  std::int64_t blocks = 0;
  std::int64_t steps = 0;
  for (const Gpu& gpu : verified.schedule().gpus)
    for (const ThreadBlock& block : gpu.blocks) {
      ++blocks;
      steps += std::ssize(block.steps);
    }
  return fmt::format("{} in {}, verified", pluralize(steps, "step"),
                     pluralize(blocks, "thread block"));
}

}  // namespace tutti::cli
