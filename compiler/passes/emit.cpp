#include <tutti/compiler/passes/emit.h>
#include <tutti/compiler/schedule/standard_form.h>

#include <algorithm>
#include <numeric>
#include <tuple>

namespace tutti {
namespace {

Gpu declare_buffers(const InstructionGraph& graph, int rank, const TargetRules& rules,
                    const Schedule& schedule) {
  const auto chunks = [&](int buffer) {
    const int size = graph.source.buffers[buffer].chunks[rank];
    // The specification has the true sizes.
    const bool must_match = rules.has_first_header && buffer != first_scratch_buffer &&
                            schedule.kind == CollectiveKind::custom;
    return must_match && size > 0 ? schedule.chunks_per_loop : size;
  };
  return {.id = rank,
          .chunks = {chunks(input_buffer), chunks(output_buffer), chunks(first_scratch_buffer)}};
}

Schedule header(const InstructionGraph& graph, const TargetRules& rules, Protocol protocol) {
  const Collective& collective = graph.source.collective;
  const CollectiveKind kind = header_kind(collective);
  const int parts = rules.counts_one_part_of(kind)
                        ? 1
                        : std::max(collective.max_parts().input, collective.max_parts().output);
  Schedule schedule{.protocol = protocol,
                    .chunks_per_loop = parts * collective.config().chunks,
                    .ranks = collective.ranks(),
                    .kind = kind,
                    .spelling = std::string(rules.spelling(kind)),
                    .in_place = collective.in_place(),
                    .out_of_place = !collective.in_place()};
  for (const Block& block : graph.blocks)
    schedule.channels = std::max(schedule.channels, block.channel + 1);
  if (has_root(kind)) schedule.root = collective.config().root;
  if (collective.kind() == CollectiveKind::custom) schedule.specification = collective;
  for (int rank = 0; rank < collective.ranks(); ++rank)
    schedule.gpus.push_back(declare_buffers(graph, rank, rules, schedule));
  return schedule;
}

/// Adds the empty blocks, and returns the id of each on its rank.
std::vector<int> add_blocks(const InstructionGraph& graph, const std::vector<bool>& awaited,
                            const TargetRules& rules, Schedule& schedule) {
  // Only a block with a small id can be waited for.
  std::vector<bool> needs_small_id(graph.blocks.size());
  std::vector<int> blocks_on(schedule.ranks);
  for (const Block& block : graph.blocks) ++blocks_on[block.rank];
  for (int number = 0; number < length(awaited); ++number)
    if (const Instruction& instruction = graph.instructions[number];
        awaited[number] && blocks_on[instruction.rank()] - 1 > rules.awaited_block)
      needs_small_id[instruction.block] = true;

  const auto sort_key = [&](int number) {
    const Block& block = graph.blocks[number];
    return std::tuple(!needs_small_id[number], block.label.value_or(INT_MAX), block.channel,
                      number);
  };
  std::vector<int> numbers(graph.blocks.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  if (!std::ranges::is_sorted(numbers, {}, sort_key)) std::ranges::sort(numbers, {}, sort_key);

  for (Gpu& gpu : schedule.gpus) gpu.blocks.reserve(blocks_on[gpu.id]);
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

/// Block after block, so that each rank's steps lie together in memory.
void reserve_steps(const InstructionGraph& graph, const std::vector<int>& ids, Schedule& schedule) {
  std::vector<std::vector<int>> counts;
  for (const Gpu& gpu : schedule.gpus) counts.emplace_back(gpu.blocks.size());
  for (int number = 0; number < length(graph.instructions); ++number) {
    const Instruction& instruction = graph.instructions[number];
    counts[instruction.rank()][ids[instruction.block]] +=
        std::max(1, length(graph.dependencies[number]));
  }
  for (Gpu& gpu : schedule.gpus)
    for (ThreadBlock& block : gpu.blocks) block.steps.reserve(counts[gpu.id][block.id]);
}

/// A copy of a spare chunk onto itself. It cannot end before the step in front of it has.
Step fence(Gpu& gpu, int spare_chunk) {
  gpu.chunks[static_cast<int>(BufferKind::scratch)] = spare_chunk + 1;
  const Address spare{BufferKind::scratch, spare_chunk};
  return {.type = StepType::cpy, .src = spare, .dst = spare, .count = 1};
}

/// The loaders fuse neighbouring `re` steps into one place, unless the first signals.
void part_reductions(std::vector<Step>& steps, int longest_chain) {
  for (int position = 1, chain = 1; position < length(steps); ++position) {
    Step& previous = steps[position - 1];
    const Step& step = steps[position];
    const bool chained = previous.type == StepType::re && step.type == StepType::re &&
                         previous.dst == step.dst && previous.src.buffer == step.src.buffer &&
                         !previous.signals && !step.after;
    const bool parts =
        chained && (chain == longest_chain || step.count != previous.count || step.src == step.dst);
    previous.signals |= parts;
    chain = chained && !parts ? chain + 1 : 1;
  }
}

Address address(Location at) { return {static_cast<BufferKind>(at.buffer), at.index}; }

}  // namespace

Schedule emit(const InstructionGraph& graph, const TargetRules& rules, Protocol protocol) {
  std::vector<bool> awaited(graph.instructions.size());
  for (int number = 0; number < length(awaited); ++number)
    for (const int dependency : graph.dependencies[number]) awaited[dependency] = true;
  Schedule schedule = header(graph, rules, protocol);
  const std::vector<int> ids = add_blocks(graph, awaited, rules, schedule);
  reserve_steps(graph, ids, schedule);
  const bool fences_sends = rules.ll_sends_signal_early && protocol == Protocol::ll;

  std::vector<int> positions(graph.instructions.size());
  for (int number = 0; number < length(graph.instructions); ++number) {
    const Instruction& instruction = graph.instructions[number];
    Gpu& gpu = schedule.gpus[instruction.rank()];
    std::vector<Step>& steps = gpu.blocks[ids[instruction.block]].steps;
    Step step{.type = instruction.type,
              .src = address(instruction.src),
              .dst = address(instruction.dst),
              .count = instruction.count};
    for (const int dependency : graph.dependencies[number]) {
      if (step.after) steps.push_back({.type = StepType::nop, .after = step.after});
      step.after = {.block = ids[graph.instructions[dependency].block],
                    .position = positions[dependency]};
    }
    steps.push_back(step);
    if (fences_sends && awaited[number] && step.type == StepType::s)
      steps.push_back(fence(gpu, graph.source.buffers[first_scratch_buffer].chunks[gpu.id]));
    steps.back().signals = awaited[number];
    positions[number] = length(steps) - 1;
  }

  for (Gpu& gpu : schedule.gpus)
    for (ThreadBlock& block : gpu.blocks) part_reductions(block.steps, rules.chained_reductions);
  return schedule;
}

}  // namespace tutti
