// Numbers the chunks of a plan, and groups them into classes that data never crosses.
//
// Each class needs only the cuts (see chunk_sizes.h) of the moves that touch it. That gives far
// fewer pieces and sizes than cutting all chunks alike. It also ignores the order between two
// accesses of one thread to different classes, so it can show a race that does not exist, but never
// hide one.
#pragma once

#include <tutti/compiler/verify/mscclpp/resolved_plan.h>
#include <tutti/compiler/verify/mscclpp/work_budget.h>

#include <array>
#include <vector>

namespace tutti::mscclpp {

class ChunkClasses {
 public:
  /// Puts all chunks in one class.
  ChunkClasses(const ResolvedPlan& resolved, WorkBudget& budget);

  /// Makes the classes as small as possible.
  void split(const ResolvedPlan& resolved);

  int chunk_count() const { return length(classes_); }
  int class_count() const { return class_count_; }

  /// Returns the number of chunk `offset` of the range at `location`.
  int chunk_at(const Location& location, int offset = 0) const {
    return first_chunks_[location.rank][static_cast<int>(location.space)] + location.chunk + offset;
  }

  int class_of(int chunk) const { return classes_[chunk]; }
  int class_of(const Move& move, int offset) const {
    return classes_[chunk_at(move.sources[0], offset)];
  }

 private:
  std::vector<std::array<int, 4>> first_chunks_;  // Indexed by rank and Space.
  std::vector<int> classes_;
  int class_count_ = 1;
};

}  // namespace tutti::mscclpp
