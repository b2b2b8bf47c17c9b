// The chunk graph, which is the DSL's output and the compiler's first IR: the sends and reductions
// of chunk ranges, in program order.
//
// The edges are implicit. An operation depends on each earlier operation that wrote a chunk that it
// reads or writes (read-after-write, write-after-write), or that read a chunk that it writes
// (write-after-read). A pass can therefore rewrite ranges without updating any edges.
#pragma once

#include <tutti/dsl/collective.h>
#include <tutti/dsl/options.h>
#include <tutti/dsl/support/index_span.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tutti {

/// Buffer ids: the input, the output, and then one for each named scratch buffer.
inline constexpr int input_buffer = 0;
inline constexpr int output_buffer = 1;
inline constexpr int first_scratch_buffer = 2;

/// The address of a chunk, or of the first chunk of a range.
struct Location {
  int rank = 0;
  int buffer = 0;
  int index = 0;

  Location operator+(int chunks) const { return {rank, buffer, index + chunks}; }
  bool operator==(const Location&) const = default;
};

/// Returns whether two ranges of `count` chunks overlap without being identical.
constexpr bool partly_overlap(Location a, Location b, int count) {
  return a.rank == b.rank && a.buffer == b.buffer && a.index != b.index &&
         a.index < b.index + count && b.index < a.index + count;
}

/// Returns the canonical form of `location`, which is the only form that the graph stores. In
/// place, the input and the output alias each other, and the canonical location is in the larger
/// one (the input, if they are equal in size).
Location resolve_alias(const Collective& collective, Location location);

/// A send (`to = from`) or a reduction (`to = from + operand`) of `count` consecutive chunks.
struct Operation {
  Location from{};
  Location to{};
  /// The second input of a reduction. It equals `to`, unless `to` held a local copy and the
  /// `forward_copies` pass has made the reduction read the original instead.
  Location operand{};
  int count = 1;
  bool reduces = false;
  std::optional<int> channel{};
  std::optional<int> send_block{};
  std::optional<int> recv_block{};
  int instance = 0;  ///< The parallel copy of the program that this operation belongs to.
  int phase = 0;     ///< An index into `ChunkGraph::phases`.
  SourceLocation where{};

  bool is_local() const { return from.rank == to.rank; }
  bool is_copy() const { return is_local() && !reduces; }

  /// Returns this operation restricted to `chunks` of its chunks, starting at offset `first`.
  Operation piece(int first, int chunks) const;
};

struct BufferSizes {
  std::string name;
  /// The size in chunks, indexed by rank. The size is 0 where the buffer is an in-place alias of
  /// another buffer.
  std::vector<int> chunks;
};

struct ChunkGraph {
  ChunkGraph(Collective specification, SourceLocation origin);

  Collective collective;
  SourceLocation where;  ///< Where the Program was constructed.
  CompileOptions defaults;
  int instances = 1;
  std::vector<BufferSizes> buffers;  ///< Indexed by buffer id.
  /// The labels given to `Program::phase`, after an empty one for the operations before any label.
  std::vector<std::string> phases{""};
  std::vector<Operation> operations;

  /// Formats a range for messages, such as "rank 0 input[2:4]".
  std::string describe(Location location, int count = 1) const;
};

/// Formats the graph with one line per operation, under a heading for each phase.
std::string to_string(const ChunkGraph& graph);

/// Returns the smallest range of a buffer that covers the rank's input and output, as far as the
/// collective gives it any. In a gather, for example, only the root has an output. For a scratch
/// buffer, returns all of it.
IndexSpan specified_chunks(const ChunkGraph& graph, int rank, int buffer);

/// Returns the `specified_chunks` of each buffer and rank, extended to cover the operations. The
/// result is indexed by `buffer * ranks + rank`.
std::vector<IndexSpan> used_chunks(const ChunkGraph& graph);

/// A flat array with one `T` for each of a graph's `used_chunks`, indexed by canonical Location.
template <class T>
class PerChunk {
 public:
  explicit PerChunk(const ChunkGraph& graph, const T& initial = {})
      : ranks_(graph.collective.ranks()) {
    std::int64_t total = 0;
    for (const IndexSpan& chunks : used_chunks(graph)) {
      starts_.push_back(total - chunks.first);
      total += chunks.size();
    }
    elements_.assign(total, initial);
  }

  T& operator[](Location at) { return elements_[offset_of(at)]; }
  const T& operator[](Location at) const { return elements_[offset_of(at)]; }

 private:
  std::size_t offset_of(Location at) const {
    return starts_[at.buffer * ranks_ + at.rank] + at.index;
  }

  std::size_t ranks_;
  std::vector<std::int64_t> starts_;  // for each (buffer, rank), the offset of its chunk 0
  std::vector<T> elements_;
};

/// Calls `visit` with the canonical location of each output chunk that the operations must produce.
/// Skips unspecified outputs, and outputs with no sources, which the runtime fills with the
/// reduction's identity.
template <class Visit>
void for_each_result(const Collective& collective, Visit visit) {
  const int chunks = collective.config().chunks;
  for (int rank = 0; rank < collective.ranks(); ++rank) {
    if (!collective.has_output(rank)) continue;
    for (int part = 0; part < collective.parts(rank).output; ++part)
      if (const auto sources = collective.part_sources(rank, part); sources && !sources->empty())
        for (int i = 0; i < chunks; ++i)
          visit(resolve_alias(collective, {rank, output_buffer, part * chunks + i}));
  }
}

}  // namespace tutti
