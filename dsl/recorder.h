// The state behind a Program. The Recorder appends operations to the ChunkGraph and tracks the last
// writer of each chunk, which is enough to report a stale or uninitialized reference at the line
// that causes the error.
#pragma once

#include <tutti/dsl/chunk_graph.h>

#include <cstdint>
#include <string_view>
#include <vector>

namespace tutti {

/// Member functions take locations as the user wrote them, and throw a ProgramError at `where` if a
/// check fails. The graph stores canonical locations (see `resolve_alias`).
class Recorder {
 public:
  Recorder(Collective collective, SourceLocation where);

  ChunkGraph& graph() { return graph_; }
  const ChunkGraph& graph() const { return graph_; }

  /// Returns the logical time, which is the index that the next operation will get.
  int now() const { return static_cast<int>(graph_.operations.size()); }

  /// Returns the id of the named scratch buffer, and creates the buffer on first use.
  int scratch(std::string_view name, SourceLocation where);
  /// Returns the size of a buffer on `rank`, in chunks.
  int size(int rank, int buffer, SourceLocation where) const;

  /// Checks that the range is in bounds, and that each chunk is an input or has been written.
  void require_initialized(Location start, int count, SourceLocation where) const;
  /// Checks that no operation at or after `timestamp` has written to the range. `timestamp` is the
  /// value of `now()` when the reference was taken, and `taken_at` is the line that took it.
  void require_not_stale(Location start, int count, int timestamp, SourceLocation taken_at,
                         SourceLocation where) const;

  /// Validates `op` and appends it to the graph. A send of a range onto itself is dropped.
  void record(Operation op);

 private:
  // Values of `writers_` other than operation indices. Both are less than any timestamp.
  static constexpr int uninitialized = -2;
  static constexpr int initial_input = -1;

  /// The last operation that wrote each chunk of a range of one buffer. The other chunks of the
  /// buffer are uninitialized.
  struct Writers {
    int first_chunk = 0;
    std::vector<int> operations{};
  };

  int last_writer(Location resolved) const;
  void set_last_writer(Location resolved, int count, int writer);
  void require_in_bounds(Location start, int count, SourceLocation where) const;
  void grow_scratch(Location start, int count, SourceLocation where);
  [[noreturn]] void fail_stale(Location start, int count, int timestamp, SourceLocation taken_at,
                               SourceLocation where) const;

  ChunkGraph graph_;
  std::vector<std::vector<Writers>> writers_;  ///< Indexed by buffer and rank.
  std::int64_t scratch_chunks_ = 0;
  std::int64_t moved_chunks_ = 0;
};

}  // namespace tutti
