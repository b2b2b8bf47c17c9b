// A collective is a specification: what each rank has, and what it must hold in the end.
//
// A buffer is a row of equal parts, and a part is a row of equal chunks. The collective says where
// parts go: an allgather's input is one part, and its output has one for each rank. Chunks are how
// finely a program may handle a part; chunk k of an output part comes from chunk k of input parts.
// Only a reshard's parts differ in size: tensor/box_table.h says where they lie.
#pragma once

#include <tutti/dsl/error.h>

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tutti {

struct BoxTable;

enum class Pattern : std::uint8_t {
  allreduce,
  broadcast,
  reduce,
  allgather,
  reducescatter,
  alltoall,
  gather,
  scatter,
  custom,
};

inline constexpr std::array<std::string_view, 9> pattern_names{
    "allreduce", "broadcast", "reduce",  "allgather", "reducescatter",
    "alltoall",  "gather",    "scatter", "custom"};

constexpr std::string_view name(Pattern pattern) {
  return pattern_names[static_cast<int>(pattern)];
}

/// Ignores letter case, and takes "reduce_scatter" too.
std::optional<Pattern> find_pattern(std::string_view text);

constexpr bool spreads_from_root(Pattern pattern) {
  return pattern == Pattern::broadcast || pattern == Pattern::scatter;
}

constexpr bool collects_at_root(Pattern pattern) {
  return pattern == Pattern::reduce || pattern == Pattern::gather;
}

constexpr bool has_root(Pattern pattern) {
  return spreads_from_root(pattern) || collects_at_root(pattern);
}

struct Shape {
  int ranks = 0;
  int chunks = 1;  ///< In each part.
  bool in_place = false;
  int root = 0;
};

/// The sizes of one rank's buffers, in parts.
struct Parts {
  int input = 1;
  int output = 1;

  bool operator==(const Parts&) const = default;
};

/// `input[index]` on each of `ranks` consecutive ranks. It counts parts, but in `sources` chunks.
struct Source {
  int rank = 0;
  int index = 0;
  int ranks = 1;

  bool operator==(const Source&) const = default;
};

/// The inputs whose reduction an output must hold. With none, it holds the operation's identity.
using Sources = std::vector<Source>;

/// The parts of a standard pattern's buffers, which are the same on every rank.
Parts standard_parts(Pattern pattern, int ranks);

class Collective {
 public:
  /// A standard pattern. `allreduce({...})` and its siblings below are short for this.
  Collective(Pattern pattern, const Shape& shape, Here where = Here::current());

  /// A user's own, in which every output is unspecified until it is given to `expect`. In place,
  /// input and output start at one address.
  Collective(std::string name, const Shape& shape, Parts parts = {}, Here where = Here::current());

  /// The same, with sizes that differ from rank to rank.
  Collective(std::string name, const Shape& shape, std::vector<Parts> parts_by_rank,
             Here where = Here::current());

  /// Internal. A reshard, out of place, with a part for each box of the table.
  explicit Collective(std::shared_ptr<const BoxTable> table, int chunks = 1,
                      Here where = Here::current());

  /// Output part `part` of `rank` must hold the reduction of the input parts in `sources`.
  void expect(int rank, int part, Sources sources, Here where = Here::current());

  /// The same collective, with other chunks, placement or root.
  Collective reshaped(const Shape& shape) const;

  const std::string& name() const { return name_; }
  Pattern pattern() const { return pattern_; }
  const Shape& shape() const { return shape_; }
  int ranks() const { return shape_.ranks; }
  bool in_place() const { return shape_.in_place; }

  /// Internal. Null, unless it is a reshard.
  const BoxTable* boxes() const { return boxes_.get(); }

  Parts parts(int rank) const { return parts_[rank]; }
  Parts most_parts() const { return most_parts_; }  ///< The largest buffers on any rank.
  int input_chunks(int rank) const { return parts_[rank].input * shape_.chunks; }
  int output_chunks(int rank) const { return parts_[rank].output * shape_.chunks; }

  /// In place, the smaller buffer lies within the larger: these are where each starts, in chunks.
  int input_offset(int rank) const;
  int output_offset(int rank) const;

  bool gives_input(int rank) const;  ///< Only the root of a broadcast has an input, for one.
  bool asks_output(int rank) const;

  /// The input parts in an output part, or nothing where it is unspecified.
  std::optional<Sources> part_sources(int rank, int part) const;

  /// The input chunks in an output chunk, or nothing where it is unspecified.
  std::optional<Sources> sources(int rank, int index) const;

  /// Internal. How many input parts have been given to `expect`, counting each rank of a run.
  std::int64_t listed_sources() const { return listed_sources_; }

 private:
  void settle_sizes(Here where);

  std::string name_;
  Pattern pattern_;
  Shape shape_;
  std::vector<Parts> parts_;
  Parts most_parts_;
  std::map<std::pair<int, int>, Sources> expected_;  // a custom one's, by rank and part
  std::int64_t listed_sources_ = 0;
  std::shared_ptr<const BoxTable> boxes_;
};

/// "allreduce", "broadcast from rank 2".
std::string to_string(const Collective& collective);

Collective allreduce(const Shape& shape, Here where = Here::current());
Collective broadcast(const Shape& shape, Here where = Here::current());
Collective reduce(const Shape& shape, Here where = Here::current());
Collective allgather(const Shape& shape, Here where = Here::current());
Collective reducescatter(const Shape& shape, Here where = Here::current());
Collective alltoall(const Shape& shape, Here where = Here::current());
Collective gather(const Shape& shape, Here where = Here::current());
Collective scatter(const Shape& shape, Here where = Here::current());

}  // namespace tutti
