#include <tutti/compiler/passes/emit.h>

#include <algorithm>
#include <climits>
#include <numeric>

namespace tutti {
namespace {

Schedule header(const InstructionGraph& graph) {
  const Collective& collective = graph.source.collective;
  const Parts parts = collective.most_parts();
  Schedule schedule{
      .chunks_per_loop = std::max(parts.input, parts.output) * collective.shape().chunks,
      .ranks = collective.ranks(),
      .pattern = collective.pattern(),
      .in_place = collective.in_place(),
      .out_of_place = !collective.in_place()};
  for (const Block& block : graph.blocks)
    schedule.channels = std::max(schedule.channels, block.channel + 1);
  if (has_root(collective.pattern())) schedule.root = collective.shape().root;
  if (collective.pattern() == Pattern::custom) schedule.specification = collective;
  for (int rank = 0; rank < collective.ranks(); ++rank) {
    const auto chunks = [&](int buffer) { return graph.source.buffers[buffer].chunks[rank]; };
    schedule.gpus.push_back(
        {.id = rank,
         .chunks = {chunks(input_buffer), chunks(output_buffer), chunks(first_scratch_buffer)}});
  }
  return schedule;
}

/// Adds the empty blocks, and returns the id of each on its rank.
std::vector<int> add_blocks(const InstructionGraph& graph, Schedule& schedule) {
  std::vector<int> numbers(graph.blocks.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  std::ranges::stable_sort(numbers, {}, [&](int number) {
    return std::pair(graph.blocks[number].label.value_or(INT_MAX), graph.blocks[number].channel);
  });
  const auto peer = [](int rank) { return rank == none ? std::nullopt : std::optional(rank); };
  std::vector<int> ids(graph.blocks.size());
  for (const int number : numbers) {
    const Block& block = graph.blocks[number];
    std::vector<ThreadBlock>& blocks = schedule.gpus[block.rank].blocks;
    ids[number] = length(blocks);
    blocks.push_back({.id = ids[number],
                      .send_peer = peer(block.send_peer),
                      .recv_peer = peer(block.recv_peer),
                      .channel = block.channel});
  }
  return ids;
}

Address address(Location at) { return {static_cast<BufferKind>(at.buffer), at.index}; }

}  // namespace

Schedule emit(const InstructionGraph& graph) {
  Schedule schedule = header(graph);
  const std::vector<int> ids = add_blocks(graph, schedule);

  std::vector<int> positions(graph.instructions.size());
  for (int number = 0; number < length(graph.instructions); ++number) {
    const Instruction& instruction = graph.instructions[number];
    std::vector<ThreadBlock>& blocks = schedule.gpus[instruction.rank()].blocks;
    std::vector<Step>& steps = blocks[ids[instruction.block]].steps;
    Step step{.type = instruction.type,
              .src = address(instruction.src),
              .dst = address(instruction.dst),
              .count = instruction.count};
    for (const int awaited : graph.dependencies[number]) {
      if (step.after) steps.push_back({.type = StepType::nop, .after = step.after});
      const int id = ids[graph.instructions[awaited].block];
      step.after = {.block = id, .position = positions[awaited]};
      blocks[id].steps[positions[awaited]].signals = true;
    }
    positions[number] = length(steps);
    steps.push_back(step);
  }
  return schedule;
}

}  // namespace tutti
