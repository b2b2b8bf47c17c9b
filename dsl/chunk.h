// The core of the DSL: buffers, and references to ranges of chunks in them. A program takes a
// reference with `Buffer::chunk`, and then sends it or reduces it into another location:
//
//   p.input().chunk(0, 0).reduce({.into = 1}).send({.to = 2});
//
// These calls move no data; they record operations in the Program. Each call validates its
// arguments at once, and throws a ProgramError that points at the caller's line.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/error.h>

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace tutti {

class Chunk;
class Recorder;

/// The length of a range of chunks, as in `buffer.chunk(rank, index, {.count = 4})`.
struct Extent {
  int count = 1;
};

/// A handle to the input, the output or a named scratch buffer. One handle covers all ranks.
class TUTTI_API Buffer {
 public:
  /// Returns a reference to the current contents of `extent.count` chunks of `rank`, starting at
  /// `index`. Throws a ProgramError if any of the chunks is out of bounds or uninitialized.
  Chunk chunk(int rank, int index, Extent extent = {},
              SourceLocation where = SourceLocation::current()) const;

  /// Returns the buffer's size on `rank`, in chunks. A scratch buffer ends after the highest chunk
  /// that has been written so far.
  int size(int rank, SourceLocation where = SourceLocation::current()) const;

  /// Returns "input", "output", or the name of the scratch buffer.
  std::string name() const;

  /// Returns whether both handles name the same buffer of the same program.
  bool operator==(const Buffer&) const = default;

 private:
  friend class Chunk;
  friend class Program;
  Buffer(std::shared_ptr<Recorder> recorder, int id);

  std::shared_ptr<Recorder> recorder_;
  int id_;
};

/// Pass `append` as `SendTo::index` to write at the end of the destination's scratch buffer.
inline constexpr struct Append {
} append;

/// The destination of a send. An unset buffer or index defaults to the source's. `channel`,
/// `send_block` and `recv_block` are hints, which say where the transfer runs in the MSCCL
/// schedule. The compiler chooses those that are unset.
struct SendTo {
  int to;  ///< The destination rank.
  std::optional<Buffer> buffer{};
  std::variant<std::monostate, int, Append> index{};
  std::optional<int> channel{};
  std::optional<int> send_block{};  ///< The thread block on the source rank.
  std::optional<int> recv_block{};  ///< The thread block on the destination rank.
};

/// The destination of a reduction. The fields have the same meanings and defaults as in SendTo.
struct ReduceInto {
  int into;  ///< The destination rank.
  std::optional<Buffer> buffer{};
  std::optional<int> index{};
  std::optional<int> channel{};
  std::optional<int> send_block{};
  std::optional<int> recv_block{};
};

/// A reference to consecutive chunks on one rank, with the contents that they had when the
/// reference was taken. Once any of the chunks is overwritten, the reference is stale, and sending,
/// reducing, splitting or joining it throws a ProgramError.
class TUTTI_API Chunk {
 public:
  /// Overwrites the destination with these chunks, and returns a reference to the destination. A
  /// send to the same rank is a local copy.
  Chunk send(const SendTo& destination, SourceLocation where = SourceLocation::current()) const;

  /// Reduces these chunks into the destination (`destination += source`), and returns a reference
  /// to the result. The destination must be initialized.
  Chunk reduce(const ReduceInto& destination,
               SourceLocation where = SourceLocation::current()) const;

  /// Returns `pieces` references of equal length, in order. `pieces` must divide `count()`.
  std::vector<Chunk> split(int pieces, SourceLocation where = SourceLocation::current()) const;

  /// Returns one reference that covers this range and `neighbor`, which must lie directly before or
  /// after it in the same buffer of the same rank.
  Chunk join(const Chunk& neighbor, SourceLocation where = SourceLocation::current()) const;

  int rank() const { return rank_; }
  const Buffer& buffer() const { return buffer_; }
  int index() const { return index_; }
  int count() const { return count_; }

 private:
  friend class Buffer;
  Chunk(Buffer buffer, int rank, int index, int count, SourceLocation where);

  Chunk record_operation(const SendTo& destination, bool reduces, SourceLocation where) const;
  void require_not_stale(SourceLocation where) const;

  Buffer buffer_;
  int rank_;
  int index_;
  int count_;
  int timestamp_;  // the number of operations recorded before this reference was taken
  SourceLocation taken_at_;
};

}  // namespace tutti
