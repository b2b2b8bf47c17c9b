// A collective is a specification: what each rank has, and what it must hold in the end.
//
// A buffer is a row of equal parts, and a part is a row of equal chunks. The collective says where
// parts go: an allgather's input is one part, and its output has one for each rank. Chunks are how
// finely a program may handle a part; chunk k of an output part comes from chunk k of input parts.
// Only a reshard's parts differ in size: tensor/box_table.h says where they lie.
#pragma once

#include <tutti/dsl/api.h>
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

enum class CollectiveKind : std::uint8_t {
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

inline constexpr std::array<std::string_view, 9> collective_kind_names{
    "allreduce", "broadcast", "reduce",  "allgather", "reducescatter",
    "alltoall",  "gather",    "scatter", "custom"};

constexpr std::string_view name(CollectiveKind kind) {
  return collective_kind_names[static_cast<int>(kind)];
}

/// Ignores letter case, and takes "reduce_scatter" too.
TUTTI_API std::optional<CollectiveKind> parse_collective_kind(std::string_view text);

constexpr bool spreads_from_root(CollectiveKind kind) {
  return kind == CollectiveKind::broadcast || kind == CollectiveKind::scatter;
}

constexpr bool collects_at_root(CollectiveKind kind) {
  return kind == CollectiveKind::reduce || kind == CollectiveKind::gather;
}

constexpr bool has_root(CollectiveKind kind) {
  return spreads_from_root(kind) || collects_at_root(kind);
}

struct CollectiveConfig {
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
TUTTI_API Parts standard_parts(CollectiveKind kind, int ranks);

class TUTTI_API Collective {
 public:
  /// A standard pattern. `allreduce({...})` and its siblings below are short for this.
  Collective(CollectiveKind kind, const CollectiveConfig& config,
             SourceLocation where = SourceLocation::current());

  /// A user's own, in which every output is unspecified until it is given to `expect`. In place,
  /// input and output start at one address.
  Collective(std::string name, const CollectiveConfig& config, Parts parts = {},
             SourceLocation where = SourceLocation::current());

  /// The same, with sizes that differ from rank to rank.
  Collective(std::string name, const CollectiveConfig& config, std::vector<Parts> parts_by_rank,
             SourceLocation where = SourceLocation::current());

  /// Internal. A reshard, out of place, with a part for each box of the table.
  explicit Collective(std::shared_ptr<const BoxTable> table, int chunks = 1,
                      SourceLocation where = SourceLocation::current());

  /// Output part `part` of `rank` must hold the reduction of the input parts in `sources`.
  void expect(int rank, int part, Sources sources,
              SourceLocation where = SourceLocation::current());

  /// The same collective, with other chunks, placement or root.
  Collective with_config(const CollectiveConfig& config) const;

  const std::string& name() const { return name_; }
  CollectiveKind kind() const { return kind_; }
  const CollectiveConfig& config() const { return config_; }
  int ranks() const { return config_.ranks; }
  bool in_place() const { return config_.in_place; }

  /// Internal. Null, unless it is a reshard.
  const BoxTable* boxes() const { return boxes_.get(); }

  Parts parts(int rank) const { return parts_[rank]; }
  Parts max_parts() const { return max_parts_; }  ///< The largest buffers on any rank.
  int input_chunks(int rank) const { return parts_[rank].input * config_.chunks; }
  int output_chunks(int rank) const { return parts_[rank].output * config_.chunks; }

  /// In place, the smaller buffer lies within the larger: these are where each starts, in chunks.
  int input_offset(int rank) const;
  int output_offset(int rank) const;

  bool has_input(int rank) const;  ///< Only the root of a broadcast has an input, for one.
  bool has_output(int rank) const;

  /// The input parts in an output part, or nothing where it is unspecified.
  std::optional<Sources> part_sources(int rank, int part) const;

  /// The input chunks in an output chunk, or nothing where it is unspecified.
  std::optional<Sources> sources(int rank, int index) const;

  /// Internal. How many input parts have been given to `expect`, counting each rank of a run.
  std::int64_t listed_sources() const { return listed_sources_; }

  // Aliases for the names in release 0.1.
  CollectiveKind pattern() const { return kind(); }
  const CollectiveConfig& shape() const { return config(); }
  Collective reshaped(const CollectiveConfig& config) const { return with_config(config); }
  Parts most_parts() const { return max_parts(); }
  bool gives_input(int rank) const { return has_input(rank); }
  bool asks_output(int rank) const { return has_output(rank); }

 private:
  void resolve_sizes(SourceLocation where);

  std::string name_;
  CollectiveKind kind_;
  CollectiveConfig config_;
  std::vector<Parts> parts_;
  Parts max_parts_;
  std::map<std::pair<int, int>, Sources> expected_;  // a custom one's, by rank and part
  std::int64_t listed_sources_ = 0;
  std::shared_ptr<const BoxTable> boxes_;
};

/// "allreduce", "broadcast from rank 2".
TUTTI_API std::string to_string(const Collective& collective);

TUTTI_API Collective allreduce(const CollectiveConfig& config,
                               SourceLocation where = SourceLocation::current());
TUTTI_API Collective broadcast(const CollectiveConfig& config,
                               SourceLocation where = SourceLocation::current());
TUTTI_API Collective reduce(const CollectiveConfig& config,
                            SourceLocation where = SourceLocation::current());
TUTTI_API Collective allgather(const CollectiveConfig& config,
                               SourceLocation where = SourceLocation::current());
TUTTI_API Collective reducescatter(const CollectiveConfig& config,
                                   SourceLocation where = SourceLocation::current());
TUTTI_API Collective alltoall(const CollectiveConfig& config,
                              SourceLocation where = SourceLocation::current());
TUTTI_API Collective gather(const CollectiveConfig& config,
                            SourceLocation where = SourceLocation::current());
TUTTI_API Collective scatter(const CollectiveConfig& config,
                             SourceLocation where = SourceLocation::current());

// Aliases for the names in release 0.1.
using Pattern = CollectiveKind;
using Shape = CollectiveConfig;
inline constexpr const auto& pattern_names = collective_kind_names;
inline std::optional<CollectiveKind> find_pattern(std::string_view text) {
  return parse_collective_kind(text);
}

}  // namespace tutti
