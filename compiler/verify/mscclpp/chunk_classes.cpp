#include <tutti/compiler/verify/mscclpp/chunk_classes.h>
#include <tutti/dsl/support/disjoint_sets.h>

#include <algorithm>

namespace tutti::mscclpp {

ChunkClasses::ChunkClasses(const ResolvedPlan& resolved, WorkBudget& budget)
    : first_chunks_(resolved.plan->ranks.size()) {
  // The inputs and outputs have all their chunks, and scratch has those up to the last one in use.
  std::vector<std::array<int, 4>> sizes(first_chunks_.size());
  const auto include = [&](const Location& location, int chunks) {
    budget.spend(chunks);
    int& size = sizes[location.rank][static_cast<int>(location.space)];
    size = std::max(size, location.chunk + chunks);
  };
  for (int rank = 0; rank < length(sizes); ++rank)
    for (const BufferKind buffer : {BufferKind::input, BufferKind::output})
      include(resolved.locate(rank, buffer, 0), resolved.plan->ranks[rank].declared(buffer));
  for_each_range(resolved, [&](const Instruction&, const Location& location, int chunks) {
    include(location, chunks);
  });

  int total = 0;
  for (int rank = 0; rank < length(sizes); ++rank)
    for (int space = 0; space < length(sizes[rank]); ++space) {
      first_chunks_[rank][space] = std::exchange(total, total + sizes[rank][space]);
      if (total > limits::plan_accesses) throw TooLargeError();
    }
  budget.spend(8 * std::int64_t{total});
  classes_.resize(total);
}

void ChunkClasses::split(const ResolvedPlan& resolved) {
  DisjointSets sets(chunk_count());
  for (const ResolvedBlock& block : resolved.blocks)
    for (const Instruction& instruction : block.instructions)
      for_each_move(instruction, [&](const Move& move) {
        for (const auto* locations : {&move.sources, &move.targets})
          for (const Location& location : *locations)
            for (int offset = 0; offset < move.chunks; ++offset)
              sets.merge(chunk_at(move.sources[0], offset), chunk_at(location, offset));
      });
  classes_ = sets.number_sets();
  class_count_ = std::ranges::max(classes_) + 1;
}

}  // namespace tutti::mscclpp
