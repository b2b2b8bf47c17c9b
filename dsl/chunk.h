// Buffers, and references to the chunks in them. Each call checks itself, and throws a
// ProgramError that blames the caller's line.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/error.h>

#include <memory>
#include <optional>
#include <variant>
#include <vector>

namespace tutti {

class Chunk;
class Recorder;

struct Extent {
  int count = 1;
};

/// The input, the output or a named scratch buffer, on all ranks.
class TUTTI_API Buffer {
 public:
  /// What `rank` now holds in `count` chunks from `index` on.
  Chunk chunk(int rank, int index, Extent extent = {},
              SourceLocation where = SourceLocation::current()) const;

  /// In chunks. Scratch ends after the last chunk that has been written.
  int size(int rank, SourceLocation where = SourceLocation::current()) const;

 private:
  friend class Chunk;
  friend class Program;
  Buffer(std::shared_ptr<Recorder> recorder, int id);

  std::shared_ptr<Recorder> recorder_;
  int id_;
};

/// As the index of a send: the end of the destination's scratch buffer.
inline constexpr struct Append {
} append;

/// Where a send goes. An unset buffer or index is the source's; the compiler chooses the rest.
struct SendTo {
  int to;
  std::optional<Buffer> buffer{};
  std::variant<std::monostate, int, Append> index{};
  std::optional<int> channel{};
  std::optional<int> send_block{};  ///< The thread block, on the source's rank.
  std::optional<int> recv_block{};  ///< The thread block, on the destination's.
};

/// Where a reduction goes, with the same defaults.
struct ReduceInto {
  int into;
  std::optional<Buffer> buffer{};
  std::optional<int> index{};
  std::optional<int> channel{};
  std::optional<int> send_block{};
  std::optional<int> recv_block{};
};

/// Neighbouring chunks on one rank, as they were when the reference was taken. Once any of them is
/// overwritten the reference is stale, and using it is an error.
class TUTTI_API Chunk {
 public:
  /// Overwrites the destination, and returns its new contents. To the same rank it is a copy.
  Chunk send(const SendTo& destination, SourceLocation where = SourceLocation::current()) const;

  /// Combines with what the destination holds, and returns its new contents.
  Chunk reduce(const ReduceInto& destination,
               SourceLocation where = SourceLocation::current()) const;

  /// `pieces` equal references, in order.
  std::vector<Chunk> split(int pieces, SourceLocation where = SourceLocation::current()) const;

  /// One reference to these chunks and those of `neighbour`, on either side.
  Chunk join(const Chunk& neighbour, SourceLocation where = SourceLocation::current()) const;

  int rank() const { return rank_; }
  const Buffer& buffer() const { return buffer_; }
  int index() const { return index_; }
  int count() const { return count_; }

 private:
  friend class Buffer;
  Chunk(Buffer buffer, int rank, int index, int count, SourceLocation where);

  Chunk push(const SendTo& destination, bool reduces, SourceLocation where) const;
  void require_fresh(SourceLocation where) const;

  Buffer buffer_;
  int rank_;
  int index_;
  int count_;
  int moment_;  // how many operations had been recorded
  SourceLocation taken_;
};

}  // namespace tutti
