#include <tutti/compiler/verify/mscclpp/unrolled_plan.h>

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace tutti::mscclpp {

UnrolledPlan::UnrolledPlan(const ResolvedPlan& resolved, ChunkSize size, WorkBudget& budget,
                           Findings& findings)
    : resolved_(resolved), size_(size) {
  for (const ResolvedBlock& block : resolved.blocks) unroll(block, budget);
  find_cuts(findings);
  if (findings.failed()) return;
  number_chunks();
  count_accesses(budget);
}

void UnrolledPlan::unroll(const ResolvedBlock& block, WorkBudget& budget) {
  std::vector<Task>& tasks = tasks_.emplace_back();
  for (int position = 0; position < length(block.instructions); ++position) {
    const Operation& op = *block.instructions[position].op;
    if (op.type != OpType::pipeline) tasks.push_back({&block.instructions[position]});
    if (op.pipeline_ops == 0) continue;
    const std::int64_t rounds = std::min<std::int64_t>(size_.rounds(&op), INT32_MAX);
    budget.spend(64 * rounds * op.pipeline_ops);
    for (int round = 0; round < rounds; ++round)
      for (int inner = 1; inner <= op.pipeline_ops; ++inner)
        tasks.push_back({&block.instructions[position + inner], round});
    position += op.pipeline_ops;
  }
}

void UnrolledPlan::find_cuts(Findings& findings) {
  std::set<std::int64_t> cuts{0};
  std::set<const Instruction*> reported;
  for (const std::vector<Task>& tasks : tasks_)
    for (const Task& task : tasks)
      for_each_move(*task.instruction, [&](const Move& move) {
        const ByteRange share = size_.share(*task.instruction, move.chunks, task.round);
        cuts.insert({share.begin % size_.bytes, share.end % size_.bytes});
        if (share.begin > share.end && reported.insert(task.instruction).second)
          findings.error(FindingKind::malformed, task.instruction->op->line,
                         describe(task) + " starts past the end of its range",
                         "make each range in a pipeline num_chunks chunks long, with no tbg_info");
      });
  cuts_.assign(cuts.begin(), cuts.end());
}

void UnrolledPlan::number_chunks() {
  // The inputs and outputs have all their chunks, and scratch has those up to the last one in use.
  std::vector<std::array<int, 4>> sizes(plan().ranks.size());
  const auto include = [&](const Location& location, int chunks) {
    int& size = sizes[location.rank][static_cast<int>(location.space)];
    size = std::max(size, location.chunk + chunks);
  };
  for (int rank = 0; rank < length(plan().ranks); ++rank)
    for (const BufferKind buffer : {BufferKind::input, BufferKind::output})
      include(resolved_.locate(rank, buffer, 0), plan().ranks[rank].declared(buffer));
  for_each_range(resolved_, [&](const Instruction&, const Location& location, int chunks) {
    include(location, chunks);
  });

  for (const std::array<int, 4>& rank_sizes : sizes) {
    std::array<int, 4>& firsts = first_chunks_.emplace_back();
    for (int space = 0; space < length(firsts); ++space) {
      firsts[space] = chunks_;
      chunks_ += rank_sizes[space];
      if (std::int64_t{chunks_} * pieces_per_chunk() > limits::plan_accesses) throw TooLargeError();
    }
  }
}

void UnrolledPlan::count_accesses(WorkBudget& budget) const {
  std::int64_t accesses = 0;
  for (const std::vector<Task>& tasks : tasks_)
    for (const Task& task : tasks) {
      accesses += 1 + length(task.instruction->entries);
      for_each_move(*task.instruction, [&](const Move& move) {
        const PieceRange pieces = pieces_of(task, move);
        accesses +=
            std::int64_t{pieces.end - pieces.begin} * (length(move.sources) + length(move.targets));
      });
    }
  if (accesses > limits::plan_accesses) throw TooLargeError();
  budget.spend(32 * accesses + 8 * std::int64_t{cell_count()});
}

PieceRange UnrolledPlan::pieces_of(const Task& task, const Move& move) const {
  const auto piece_at = [&](std::int64_t byte) {
    return static_cast<int>(byte / size_.bytes * pieces_per_chunk() +
                            (std::ranges::lower_bound(cuts_, byte % size_.bytes) - cuts_.begin()));
  };
  const ByteRange share = size_.share(*task.instruction, move.chunks, task.round);
  return {piece_at(share.begin), piece_at(share.end)};
}

std::string UnrolledPlan::describe(const Task& task) const {
  const bool has_rounds = size_.rounds(task.instruction->pipeline) > 1;
  return resolved_.describe(*task.instruction) +
         (has_rounds ? fmt::format(" in round {}", task.round) : "");
}

std::string UnrolledPlan::describe(Location location, int piece) const {
  location.chunk += piece / pieces_per_chunk();
  if (pieces_per_chunk() == 1) return mscclpp::describe(location);
  const int cut = piece % pieces_per_chunk();
  const std::int64_t end = cut + 1 < pieces_per_chunk() ? cuts_[cut + 1] : size_.bytes;
  return fmt::format("bytes {}-{} of {}", cuts_[cut], end - 1, mscclpp::describe(location));
}

}  // namespace tutti::mscclpp
