#include <tutti/compiler/fit.h>
#include <tutti/dsl/support/index.h>

#include <algorithm>

namespace tutti {
namespace {

struct Usage {
  int steps = 0;  // in the longest block
  bool too_many_blocks = false;
  bool too_many_elements = false;
};

Usage measure(const Schedule& schedule, const TargetRules& rules) {
  Usage usage{.too_many_blocks = schedule.channels > rules.channels};
  for (const Gpu& gpu : schedule.gpus) {
    usage.too_many_blocks |= length(gpu.blocks) > rules.blocks;
    int work = 0;
    for (const ThreadBlock& block : gpu.blocks) {
      usage.steps = std::max(usage.steps, length(block.steps));
      for (const Step& step : block.steps) {
        usage.too_many_blocks |= step.after && step.after->block > rules.awaited_block;
        work += step.type == StepType::nop ? 0 : 1;
      }
    }
    usage.too_many_elements |= work > rules.elements;
  }
  return usage;
}

}  // namespace

Packing fit(const TargetRules& rules, const std::function<Schedule(const Packing&)>& make) {
  Packing fallback;
  if (rules.steps == INT_MAX) return fallback;
  for (const bool few_blocks : {false, true})
    for (Packing packing{.few_blocks = few_blocks}; packing.capacity > 0;) {
      const Usage usage = measure(make(packing), rules);
      if (usage.too_many_elements) return packing;  // no packing makes less work
      if (usage.too_many_blocks) break;
      if (usage.steps <= rules.steps) return packing;
      fallback = packing;
      // Small cuts, since each costs blocks; but one step's many waits must not shrink it too far.
      packing.capacity =
          packing.capacity > rules.steps
              ? rules.steps
              : std::max(packing.capacity / 2, packing.capacity * rules.steps / usage.steps);
    }
  return fallback;
}

}  // namespace tutti
