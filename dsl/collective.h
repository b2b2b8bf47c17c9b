// A Collective is a specification: the buffers that each rank has, and the inputs that each output
// must hold in the end. A Program is an algorithm that implements a Collective.
//
// A buffer is a sequence of equal parts, and a part is a sequence of equal chunks. The collective
// says where the parts go. For example, an allgather's input is one part, and its output has one
// part per rank. A chunk is the smallest unit that a program can send. Chunk k of an output part
// comes from chunk k of its input parts. The exception is a reshard, which changes how a tensor is
// distributed over the ranks: its parts may differ in size, and the internal header
// tensor/box_table.h describes them.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/error.h>

#include <array>
#include <atomic>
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

/// The standard collectives, as in MPI and NCCL. `custom` is a user-defined one or a reshard.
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

/// Returns "invalid" for a value that is not an enumerator.
constexpr std::string_view name(CollectiveKind kind) {
  return kind <= CollectiveKind::custom ? collective_kind_names[static_cast<int>(kind)] : "invalid";
}

/// Returns the kind that `text` names, or nullopt. Ignores case, and also accepts "reduce_scatter".
TUTTI_API std::optional<CollectiveKind> parse_collective_kind(std::string_view text);

/// Returns whether only the root has an input.
constexpr bool spreads_from_root(CollectiveKind kind) {
  return kind == CollectiveKind::broadcast || kind == CollectiveKind::scatter;
}

/// Returns whether only the root has an output.
constexpr bool collects_at_root(CollectiveKind kind) {
  return kind == CollectiveKind::reduce || kind == CollectiveKind::gather;
}

constexpr bool has_root(CollectiveKind kind) {
  return spreads_from_root(kind) || collects_at_root(kind);
}

/// The parameters of a collective, as in `allreduce({.ranks = 8, .chunks = 8})`.
struct CollectiveConfig {
  int ranks = 0;
  int chunks = 1;         ///< The number of chunks in each part.
  bool in_place = false;  ///< Whether the input and the output share memory.
  int root = 0;           ///< The root rank of a broadcast, reduce, gather or scatter.
};

/// The sizes of one rank's buffers, in parts.
struct Parts {
  int input = 1;
  int output = 1;

  bool operator==(const Parts&) const = default;
};

/// Stands for `input[index]` on each of `ranks` consecutive ranks, starting at `rank`. `index`
/// counts parts, except in the result of `Collective::sources`, where it counts chunks.
struct Source {
  int rank = 0;
  int index = 0;
  int ranks = 1;

  bool operator==(const Source&) const = default;
};

/// The inputs whose reduction an output must hold. An empty list means the identity of the
/// reduction operation, such as 0 for a sum.
using Sources = std::vector<Source>;

/// Returns the buffer sizes of a standard collective. They are the same on every rank, even if only
/// the root uses one of the buffers; see `Collective::has_input` and `has_output`.
TUTTI_API Parts standard_parts(CollectiveKind kind, int ranks);

/// The specification of a standard or user-defined collective. The constructors, `expect` and
/// `with_config` throw a ProgramError for invalid arguments.
class TUTTI_API Collective {
 public:
  /// Constructs a standard collective. `allreduce({...})` and the other functions below are
  /// shorthands for this constructor.
  Collective(CollectiveKind kind, const CollectiveConfig& config,
             SourceLocation where = SourceLocation::current());

  /// Constructs a user-defined collective. Every output part is unspecified until it is passed to
  /// `expect`. In place, the input and the output start at the same address.
  Collective(std::string name, const CollectiveConfig& config, Parts parts = {},
             SourceLocation where = SourceLocation::current());

  /// Constructs a user-defined collective whose buffer sizes differ from rank to rank.
  Collective(std::string name, const CollectiveConfig& config, std::vector<Parts> parts_by_rank,
             SourceLocation where = SourceLocation::current());

  /// Internal. Constructs an out-of-place reshard, with one part for each box of `table`.
  explicit Collective(std::shared_ptr<const BoxTable> table, int chunks = 1,
                      SourceLocation where = SourceLocation::current());

  /// Specifies that output part `part` of `rank` must hold the reduction of the input parts in
  /// `sources`. Only for user-defined collectives, at most once per output part, and before a
  /// Program is constructed from this object.
  void expect(int rank, int part, Sources sources,
              SourceLocation where = SourceLocation::current());

  /// Returns a copy with another chunk count, in-place mode or root. The number of ranks must stay
  /// the same.
  Collective with_config(const CollectiveConfig& config) const;

  const std::string& name() const { return name_; }
  CollectiveKind kind() const { return kind_; }
  const CollectiveConfig& config() const { return config_; }
  int ranks() const { return config_.ranks; }
  bool in_place() const { return config_.in_place; }

  /// Internal. Returns the box table of a reshard, or null for any other collective.
  const BoxTable* boxes() const { return boxes_.get(); }

  Parts parts(int rank) const { return parts_[rank]; }
  /// Returns the largest input size and the largest output size over all ranks.
  Parts max_parts() const { return max_parts_; }
  int input_chunks(int rank) const { return parts_[rank].input * config_.chunks; }
  int output_chunks(int rank) const { return parts_[rank].output * config_.chunks; }

  /// In place, the smaller buffer lies inside the larger. Each function returns where its buffer
  /// starts inside the larger one, in chunks. Out of place, both return 0.
  int input_offset(int rank) const;
  int output_offset(int rank) const;

  /// Returns whether `rank` provides an input. In a broadcast, for example, only the root does.
  bool has_input(int rank) const;
  /// Returns whether any of the output of `rank` is specified.
  bool has_output(int rank) const;

  /// Returns the input parts whose reduction an output part must hold, or nullopt if the part is
  /// unspecified.
  std::optional<Sources> part_sources(int rank, int part) const;

  /// Returns the input chunks whose reduction output chunk `index` must hold, or nullopt if that
  /// chunk is unspecified.
  std::optional<Sources> sources(int rank, int index) const;

  /// Returns whether the reduction of a call affects any output.
  bool uses_reduction() const;

  /// Internal. Returns the total number of input parts passed to `expect`. A Source that spans
  /// several ranks counts once per rank, or only once if its output has no other Source.
  std::int64_t listed_sources() const { return listed_sources_; }

  // Aliases for the names in release 0.1.
  CollectiveKind pattern() const { return kind(); }
  const CollectiveConfig& shape() const { return config(); }
  Collective reshaped(const CollectiveConfig& config) const { return with_config(config); }
  Parts most_parts() const { return max_parts(); }
  bool gives_input(int rank) const { return has_input(rank); }
  bool asks_output(int rank) const { return has_output(rank); }

 private:
  friend class Program;

  /// A flag that a copy of its owner does not inherit.
  struct UncopiedFlag {
    UncopiedFlag() = default;
    UncopiedFlag(const UncopiedFlag&) noexcept {}
    UncopiedFlag& operator=(const UncopiedFlag&) noexcept {  // NOLINT(*-self-assignment)
      is_set = false;
      return *this;
    }

    mutable std::atomic<bool> is_set = false;
  };

  void resolve_sizes(SourceLocation where);

  std::string name_;
  CollectiveKind kind_;
  CollectiveConfig config_;
  std::vector<Parts> parts_;
  Parts max_parts_;
  int min_input_parts_ = 0;
  std::map<std::pair<int, int>, Sources> expected_;  // from `expect`, keyed by (rank, part)
  std::int64_t listed_sources_ = 0;
  std::shared_ptr<const BoxTable> boxes_;
  UncopiedFlag has_program_;  // A Program has copied this object, and would miss a later `expect`.
};

/// Formats a collective for messages, such as "allreduce" or "broadcast from rank 2".
TUTTI_API std::string to_string(const Collective& collective);

// Shorthands that construct the standard collectives.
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
