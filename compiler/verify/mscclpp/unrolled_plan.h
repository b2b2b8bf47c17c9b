// One call of a plan at one chunk size, with its pipelines unrolled and its memory divided into
// cells.
//
// The cuts (see chunk_sizes.h) divide every chunk into the same pieces. A cell is one piece of one
// chunk, and an operation accesses either all of a cell or none of it.
#pragma once

#include <tutti/compiler/verify/mscclpp/chunk_sizes.h>

#include <array>
#include <string>
#include <vector>

namespace tutti::mscclpp {

/// An instruction in one round of its pipeline.
struct Task {
  const Instruction* instruction = nullptr;
  int round = 0;
};

/// Pieces, counted from the start of a range.
struct PieceRange {
  int begin = 0;
  int end = 0;
};

class UnrolledPlan {
 public:
  /// Reports `malformed` if a round starts past the end of a range, and is then unusable.
  UnrolledPlan(const ResolvedPlan& resolved, ChunkSize size, WorkBudget& budget,
               Findings& findings);

  const ResolvedPlan& resolved() const { return resolved_; }
  const std::vector<Task>& tasks(int block) const { return tasks_[block]; }
  int pieces_per_chunk() const { return length(cuts_); }

  /// Returns the pieces of its ranges that a move accesses.
  PieceRange pieces_of(const Task& task, const Move& move) const;

  int cell_count() const { return (plan().double_scratch ? 2 : 1) * chunks_ * pieces_per_chunk(); }

  /// Returns the cell that holds piece `piece` of the range at `location`, in call number `call`.
  int cell(const Location& location, int piece, int call = 0) const {
    const int half = location.alternates && call % 2 == 1 ? chunks_ : 0;
    return (half + first_chunks_[location.rank][static_cast<int>(location.space)] +
            location.chunk) *
               pieces_per_chunk() +
           piece;
  }

  /// Returns text such as "rank 0, block 1, operation 0.3 (put) in round 2".
  std::string describe(const Task& task) const;

  /// Returns text such as "output[2] of rank 1", or "bytes 0-15 of output[2] of rank 1".
  std::string describe(Location location, int piece) const;

 private:
  const Plan& plan() const { return *resolved_.plan; }
  void unroll(const ResolvedBlock& block, WorkBudget& budget);
  void find_cuts(Findings& findings);
  void number_chunks();
  void count_accesses(WorkBudget& budget) const;

  const ResolvedPlan& resolved_;
  ChunkSize size_;
  std::vector<std::vector<Task>> tasks_;          // Indexed by block.
  std::vector<std::int64_t> cuts_{0};             // Where each piece of a chunk starts.
  std::vector<std::array<int, 4>> first_chunks_;  // Indexed by rank and Space.
  int chunks_ = 0;
};

}  // namespace tutti::mscclpp
