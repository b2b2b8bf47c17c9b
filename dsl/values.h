// Symbolic values: what a chunk holds, in terms of the inputs that were reduced to make it.
#pragma once

#include <tutti/dsl/collective.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tutti {

/// An input chunk or a reduction of two values, as numbered by `Values`.
enum class Value : std::int32_t { undefined = -1, last = INT32_MAX };

/// An input chunk, and how often it went into a value.
struct Contribution {
  int index = 0;
  int rank = 0;
  int times = 1;  ///< Saturates.

  auto operator<=>(const Contribution&) const = default;
};

/// Sorted, with each input chunk once.
using Contributions = std::vector<Contribution>;

Contributions expand(const Sources& sources);

/// "input[0] of rank 3", "input[2] of ranks 0-3, 6 and input[5] of rank 1".
std::string to_string(std::span<const Contribution> contributions);

/// The same as a value: "the sum of input[2] of ranks 0-3".
std::string describe_sum(std::span<const Contribution> contributions);

class Values {
 public:
  explicit Values(const Collective& collective);

  Value input(int rank, int index) const { return Value{index * ranks_ + rank}; }

  /// `origin` is the caller's name for whatever made the reduction, such as a step's number.
  Value reduce(Value a, Value b, int origin);

  Contributions flatten(Value value) const;

  /// Equal for values with the same contributions.
  std::uint64_t content_hash(Value value) const;
  std::uint64_t content_hash(const Sources& sources) const;

  /// Equal for values that were reduced in the same order, and so agree in every bit.
  std::uint64_t order_hash(Value value) const;

  /// The reduction that finished `value`, unless it is an input.
  std::optional<int> origin(Value value) const;

  /// The reduction at which `value` came to hold `input` at least `input.times` times.
  std::optional<int> origin_of(Value value, const Contribution& input) const;

 private:
  struct Reduction {
    Value a;
    Value b;
    int origin;
    std::uint64_t content_hash;
    std::uint64_t order_hash;
  };

  bool is_input(Value value) const { return static_cast<int>(value) < inputs_; }
  int reduction_number(Value value) const { return static_cast<int>(value) - inputs_; }

  std::uint64_t hash_of(const Source& source) const;

  int ranks_;
  int inputs_;
  std::vector<std::uint64_t> rank_hashes_{0};  // running sums, so that a run of ranks is one step
  std::vector<Reduction> reductions_;          // each after its operands
};

}  // namespace tutti
