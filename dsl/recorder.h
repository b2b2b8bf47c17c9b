// The state behind a Program. It grows the ChunkGraph, and knows who last wrote each chunk, which
// is all that it takes to catch a stale or an uninitialized reference where it is made.
#pragma once

#include <tutti/dsl/chunk_graph.h>

#include <cstdint>
#include <string_view>
#include <vector>

namespace tutti {

/// Takes locations as the user names them, and records them with their aliases resolved.
class Recorder {
 public:
  Recorder(Collective collective, SourceLocation where);

  ChunkGraph& graph() { return graph_; }
  const ChunkGraph& graph() const { return graph_; }

  /// The number of the next operation.
  int now() const { return static_cast<int>(graph_.operations.size()); }

  int scratch(std::string_view name, SourceLocation where);
  int size(int rank, int buffer, SourceLocation where) const;

  void require_defined(Location start, int count, SourceLocation where) const;
  void require_fresh(Location start, int count, int moment, SourceLocation taken,
                     SourceLocation where) const;

  void record(Operation op);

 private:
  // In place of an operation's number. Both are less than any moment.
  static constexpr int nobody = -2;
  static constexpr int the_caller = -1;

  int writer(Location resolved) const;
  void require_in_bounds(Location start, int count, SourceLocation where) const;
  void grow_scratch(Location start, int count, SourceLocation where);
  [[noreturn]] void fail_stale(Location start, int count, int moment, SourceLocation taken,
                               SourceLocation where) const;

  ChunkGraph graph_;
  std::vector<std::vector<std::vector<int>>> writers_;  // by buffer, rank and index
  std::int64_t scratch_chunks_ = 0;
  std::int64_t moved_chunks_ = 0;
};

}  // namespace tutti
