// Hash-consed expression trees: two expressions have the same number exactly if they are equal.
#pragma once

#include <tutti/dsl/support/key_numbering.h>

#include <cstdint>
#include <string>
#include <vector>

namespace tutti::plan_verifier {

/// Every expression is a value on one rank. A leaf names a part and not a chunk, because the
/// schedule verifier has shown that chunk k of an output depends only on chunk k of the inputs.
class ExpressionTable {
 public:
  enum class Kind : std::uint8_t { input, identity, hop, reduce };

  /// Its operands have lower numbers.
  struct Node {
    Kind kind = Kind::input;
    int rank = 0;
    int a = 0;  ///< An input's part, a hop's operand, or the newer operand of a reduction.
    int b = 0;  ///< The older operand of a reduction.

    bool operator==(const Node&) const = default;
  };

  const Node& operator[](int expression) const { return nodes_[expression]; }

  int input(int rank, int part) { return intern({Kind::input, rank, part}); }
  int identity(int rank) { return intern({Kind::identity, rank}); }

  /// Returns `value` after a hop to `rank`, or `value` itself if it is already on that rank.
  int move_to(int rank, int value);

  /// Returns the reduction of two values on one rank. Reductions are commutative, but not
  /// associative.
  int reduce(int first, int second);

  /// Describes the outermost node at which two unequal expressions differ.
  std::string describe_difference(int found, int expected) const;

 private:
  int intern(const Node& node);
  int append(const Node& node);
  std::string describe(const Node& node) const;

  std::vector<Node> nodes_;
  // Indexed by node: the first node that has it as operand `a`. Most values have one use, so only
  // leaves and further uses need a lookup in the hash table.
  std::vector<int> first_users_;
  KeyNumbering keys_;
  std::vector<int> hashed_nodes_;  // Indexed by the key's number in `keys_`.
};

}  // namespace tutti::plan_verifier
