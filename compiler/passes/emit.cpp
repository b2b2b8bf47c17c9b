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
    // msccl requires a nonzero `i_chunks` or `o_chunks` of a custom collective to equal
    // `nchunksperloop`. The schedule's specification still has the true sizes.
    const bool must_match = rules.has_legacy_header && buffer != first_scratch_buffer &&
                            schedule.kind == CollectiveKind::custom;
    return must_match && size > 0 ? schedule.chunks_per_loop : size;
  };
  return {.id = rank,
          .chunks = {chunks(input_buffer), chunks(output_buffer), chunks(first_scratch_buffer)}};
}

Schedule make_schedule_header(const InstructionGraph& graph, const TargetRules& rules,
                              Protocol protocol) {
  const Collective& collective = graph.source.collective;
  const CollectiveKind kind = header_kind(collective);
  const int parts = rules.counts_per_rank_in(kind)
                        ? 1
                        : std::max(collective.max_parts().input, collective.max_parts().output);
  Schedule schedule{.protocol = protocol,
                    .chunks_per_loop = parts * collective.config().chunks,
                    .ranks = collective.ranks(),
                    .kind = kind,
                    .spelling = std::string(rules.spelling(kind)),
                    .in_place = collective.in_place(),
                    .out_of_place = !collective.in_place()};
  for (const BlockInfo& block : graph.blocks)
    schedule.channels = std::max(schedule.channels, block.channel + 1);
  if (has_root(kind)) schedule.root = collective.config().root;
  if (collective.kind() == CollectiveKind::custom) schedule.specification = collective;
  for (int rank = 0; rank < collective.ranks(); ++rank)
    schedule.gpus.push_back(declare_buffers(graph, rank, rules, schedule));
  return schedule;
}

/// Adds the blocks to the schedule, without steps. Returns the id of each of `graph.blocks` on its
/// rank. `awaited` says for each instruction whether another instruction waits for it.
std::vector<int> add_empty_blocks(const InstructionGraph& graph, const std::vector<bool>& awaited,
                                  const TargetRules& rules, Schedule& schedule) {
  // A `depid` can name only the block ids up to the target's `max_depid`. On a rank with higher
  // ids, the blocks that are waited for therefore need the small ids.
  std::vector<bool> needs_small_id(graph.blocks.size());
  std::vector<int> block_counts(schedule.ranks);
  for (const BlockInfo& block : graph.blocks) ++block_counts[block.rank];
  for (int index = 0; index < length(awaited); ++index)
    if (const Instruction& instruction = graph.instructions[index];
        awaited[index] && block_counts[instruction.rank()] - 1 > rules.max_depid)
      needs_small_id[instruction.block] = true;

  const auto sort_key = [&](int index) {
    const BlockInfo& block = graph.blocks[index];
    return std::tuple(!needs_small_id[index], block.label.value_or(INT_MAX), block.channel, index);
  };
  std::vector<int> indices(graph.blocks.size());
  std::iota(indices.begin(), indices.end(), 0);
  if (!std::ranges::is_sorted(indices, {}, sort_key)) std::ranges::sort(indices, {}, sort_key);

  for (Gpu& gpu : schedule.gpus) gpu.blocks.reserve(block_counts[gpu.id]);
  const auto peer = [](int rank) { return rank == none ? std::nullopt : std::optional(rank); };
  std::vector<int> ids(graph.blocks.size());
  for (const int index : indices) {
    const BlockInfo& block = graph.blocks[index];
    std::vector<ThreadBlock>& blocks = schedule.gpus[block.rank].blocks;
    ids[index] = length(blocks);
    blocks.push_back({.id = ids[index],
                      .send_peer = peer(block.send_peer),
                      .recv_peer = peer(block.recv_peer),
                      .channel = block.channel});
  }
  return ids;
}

/// Reserves the steps block by block, so that each rank's steps are close together in memory.
void reserve_steps(const InstructionGraph& graph, const std::vector<int>& ids, Schedule& schedule) {
  std::vector<std::vector<int>> counts;
  for (const Gpu& gpu : schedule.gpus) counts.emplace_back(gpu.blocks.size());
  for (int index = 0; index < length(graph.instructions); ++index) {
    const Instruction& instruction = graph.instructions[index];
    counts[instruction.rank()][ids[instruction.block]] +=
        std::max(1, length(graph.dependencies[index]));
  }
  for (Gpu& gpu : schedule.gpus)
    for (ThreadBlock& block : gpu.blocks) block.steps.reserve(counts[gpu.id][block.id]);
}

/// Returns a step that copies an unused scratch chunk onto itself, and grows the scratch to include
/// that chunk. The step cannot finish before the previous step of its block has, so it can signal
/// in place of a send that would signal too early.
Step make_fence_step(Gpu& gpu, int unused_chunk) {
  gpu.chunks[static_cast<int>(BufferKind::scratch)] = unused_chunk + 1;
  const Address unused{BufferKind::scratch, unused_chunk};
  return {.type = StepType::cpy, .src = unused, .dst = unused, .count = 1};
}

/// The runtimes' loaders fuse consecutive `re` steps that have the same destination and source
/// buffer, unless the first signals or the second waits. This function sets `signals` to break a
/// chain of such steps that would be longer than `max_chain`, would mix counts, or would read its
/// own partial sum.
void break_reduction_chains(std::vector<Step>& steps, int max_chain) {
  for (int position = 1, chain = 1; position < length(steps); ++position) {
    Step& previous = steps[position - 1];
    const Step& step = steps[position];
    const bool chained = previous.type == StepType::re && step.type == StepType::re &&
                         previous.dst == step.dst && previous.src.buffer == step.src.buffer &&
                         !previous.signals && !step.after;
    const bool breaks =
        chained && (chain == max_chain || step.count != previous.count || step.src == step.dst);
    previous.signals |= breaks;
    chain = chained && !breaks ? chain + 1 : 1;
  }
}

Address to_address(Location at) { return {static_cast<BufferKind>(at.buffer), at.index}; }

}  // namespace

Schedule emit(const InstructionGraph& graph, const TargetRules& rules, Protocol protocol) {
  std::vector<bool> awaited(graph.instructions.size());
  for (int index = 0; index < length(awaited); ++index)
    for (const int dependency : graph.dependencies[index]) awaited[dependency] = true;
  Schedule schedule = make_schedule_header(graph, rules, protocol);
  const std::vector<int> ids = add_empty_blocks(graph, awaited, rules, schedule);
  reserve_steps(graph, ids, schedule);
  const bool fences_sends = rules.ll_sends_signal_early && protocol == Protocol::ll;

  std::vector<int> positions(graph.instructions.size());
  for (int index = 0; index < length(graph.instructions); ++index) {
    const Instruction& instruction = graph.instructions[index];
    Gpu& gpu = schedule.gpus[instruction.rank()];
    std::vector<Step>& steps = gpu.blocks[ids[instruction.block]].steps;
    Step step{.type = instruction.type,
              .src = to_address(instruction.src),
              .dst = to_address(instruction.dst),
              .count = instruction.count};
    for (const int dependency : graph.dependencies[index]) {
      if (step.after) steps.push_back({.type = StepType::nop, .after = step.after});
      step.after = {.block = ids[graph.instructions[dependency].block],
                    .position = positions[dependency]};
    }
    steps.push_back(step);
    if (fences_sends && awaited[index] && step.type == StepType::s)
      steps.push_back(
          make_fence_step(gpu, graph.source.buffers[first_scratch_buffer].chunks[gpu.id]));
    steps.back().signals = awaited[index];
    positions[index] = length(steps) - 1;
  }

  for (Gpu& gpu : schedule.gpus)
    for (ThreadBlock& block : gpu.blocks)
      break_reduction_chains(block.steps, rules.max_chained_reductions);
  return schedule;
}

}  // namespace tutti
