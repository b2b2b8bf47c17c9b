#include <tutti/compiler/analysis/step_graph.h>
#include <tutti/compiler/traffic.h>

#include <algorithm>
#include <map>

namespace tutti {
namespace {

void add_checked(std::int64_t& total, std::int64_t elements) {
  if (__builtin_add_overflow(total, elements, &total))
    throw UsageError("the traffic overflows 64 bits");
}

}  // namespace

Traffic count_traffic(const VerifiedSchedule& schedule) {
  if (schedule.schedule().boxes() == nullptr)
    throw UsageError(
        "only a reshard has fixed traffic; for other collectives it depends on the call's size");
  const StepGraph& step_graph = schedule.step_graph();
  std::vector<std::int64_t> sent(step_graph.gpus.size());
  // Indexed by rank and scratch chunk: the most elements that any step stores there.
  std::vector<std::map<int, std::int64_t>> scratch(step_graph.gpus.size());
  Traffic traffic;
  for (int node = 0; node < length(step_graph.nodes); ++node) {
    const Step& step = step_graph.step(node);
    const int rank = step_graph.block_of(node).rank;
    const std::int64_t step_elements = schedule.step_elements()[node];
    if (receives(step.type)) add_checked(traffic.received, step_elements);
    if (sends(step.type)) add_checked(sent[rank], step_elements);
    if (writes_dst(step.type) && step.dst.buffer == BufferKind::scratch)
      scratch[rank][step.dst.offset] = std::max(scratch[rank][step.dst.offset], step_elements);
  }
  traffic.max_sent = std::ranges::max(sent);
  for (const auto& chunks : scratch) {
    std::int64_t elements = 0;
    for (const auto& [chunk, largest] : chunks) add_checked(elements, largest);
    traffic.max_scratch = std::max(traffic.max_scratch, elements);
  }
  return traffic;
}

}  // namespace tutti
