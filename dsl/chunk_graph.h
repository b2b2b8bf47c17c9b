// What the DSL records: sends and reductions of chunk ranges, in the order of the program.
//
// The edges of the graph are implicit. An operation depends on each earlier one that wrote a chunk
// that it touches (a true dependency, if it reads) or read one that it writes (an overwrite
// dependency). So a pass may rewrite ranges and has no edges to mend.
#pragma once

#include <tutti/dsl/collective.h>
#include <tutti/dsl/options.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tutti {

/// Buffers are numbered input, output, and then each named scratch.
inline constexpr int input_buffer = 0;
inline constexpr int output_buffer = 1;
inline constexpr int first_scratch_buffer = 2;

/// The first chunk of a range.
struct Location {
  int rank = 0;
  int buffer = 0;
  int index = 0;

  Location operator+(int chunks) const { return {rank, buffer, index + chunks}; }
  bool operator==(const Location&) const = default;
};

/// Whether two ranges of `count` chunks share some of them, but not all.
constexpr bool partly_overlap(Location a, Location b, int count) {
  return a.rank == b.rank && a.buffer == b.buffer && a.index != b.index &&
         a.index < b.index + count && b.index < a.index + count;
}

/// The one name that the graph has for a location: in place, it is that in the larger buffer.
Location resolve_alias(const Collective& collective, Location location);

/// `to = from` for a send, and `to = from + operand` for a reduction.
struct Operation {
  Location from{};
  Location to{};
  Location operand{};  ///< Is `to`, until a copy is forwarded into it.
  int count = 1;
  bool reduces = false;
  std::optional<int> channel{};
  std::optional<int> send_block{};
  std::optional<int> recv_block{};
  int instance = 0;
  int phase = 0;
  SourceLocation where{};

  bool is_local() const { return from.rank == to.rank; }
  bool is_copy() const { return is_local() && !reduces; }

  /// The same, on `chunks` of its chunks from the `first` on.
  Operation piece(int first, int chunks) const;
};

struct BufferSizes {
  std::string name;
  std::vector<int> chunks;  ///< By rank. A buffer that lies within another has none of its own.
};

struct ChunkGraph {
  ChunkGraph(Collective specification, SourceLocation origin);

  Collective collective;
  SourceLocation where;  ///< Where the program was begun.
  CompileOptions defaults;
  int instances = 1;
  std::vector<BufferSizes> buffers;
  std::vector<std::string> phases{""};
  std::vector<Operation> operations;

  /// "rank 0 input[2:4]".
  std::string describe(Location location, int count = 1) const;
};

/// One line an operation, under the names of the phases.
std::string to_string(const ChunkGraph& graph);

/// A `T` for every chunk of every buffer of a graph.
template <class T>
class PerChunk {
 public:
  explicit PerChunk(const ChunkGraph& graph, const T& initial = {})
      : ranks_(graph.collective.ranks()) {
    std::size_t total = 0;
    for (const BufferSizes& buffer : graph.buffers)
      for (const int chunks : buffer.chunks) {
        starts_.push_back(total);
        total += chunks;
      }
    cells_.assign(total, initial);
  }

  T& operator[](Location at) { return cells_[cell(at)]; }
  const T& operator[](Location at) const { return cells_[cell(at)]; }

 private:
  std::size_t cell(Location at) const { return starts_[at.buffer * ranks_ + at.rank] + at.index; }

  std::size_t ranks_;
  std::vector<std::size_t> starts_;
  std::vector<T> cells_;
};

/// Calls `visit` with the location of each output chunk that the operations must produce.
template <class Visit>
void for_each_result(const Collective& collective, Visit visit) {
  const int chunks = collective.config().chunks;
  for (int rank = 0; rank < collective.ranks(); ++rank)
    for (int part = 0; part < collective.parts(rank).output; ++part)
      if (const auto sources = collective.part_sources(rank, part); sources && !sources->empty())
        for (int i = 0; i < chunks; ++i)
          visit(resolve_alias(collective, {rank, output_buffer, part * chunks + i}));
}

}  // namespace tutti
