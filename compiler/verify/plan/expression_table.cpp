#include <tutti/compiler/verify/plan/expression_table.h>

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tutti::plan_verifier {

int ExpressionTable::move_to(int rank, int value) {
  return nodes_[value].rank == rank ? value : intern({Kind::hop, rank, value});
}

int ExpressionTable::reduce(int first, int second) {
  return intern(
      {Kind::reduce, nodes_[first].rank, std::max(first, second), std::min(first, second)});
}

int ExpressionTable::append(const Node& node) {
  nodes_.push_back(node);
  first_users_.push_back(none);
  return length(nodes_) - 1;
}

int ExpressionTable::intern(const Node& node) {
  if (node.kind == Kind::hop || node.kind == Kind::reduce) {
    const int first_user = first_users_[node.a];
    if (first_user == none) {
      first_users_[node.a] = length(nodes_);
      return append(node);
    }
    if (nodes_[first_user] == node) return first_user;
  }
  // The key holds the whole node: a reduction's operands imply its rank, and only it has a `b`.
  const std::uint64_t low = node.kind == Kind::reduce ? node.b : node.rank;
  const int entry = keys_.add(static_cast<std::uint64_t>(node.kind) << 62 |
                              static_cast<std::uint64_t>(node.a) << 31 | low);
  if (entry == length(hashed_nodes_)) hashed_nodes_.push_back(append(node));
  return hashed_nodes_[entry];
}

std::string ExpressionTable::describe(const Node& node) const {
  if (node.kind == Kind::input) return fmt::format("input[{}] of rank {}", node.a, node.rank);
  if (node.kind == Kind::identity) return fmt::format("the identity on rank {}", node.rank);
  if (node.kind == Kind::reduce) return fmt::format("a reduction on rank {}", node.rank);
  return fmt::format("a hop from rank {} to rank {}", nodes_[node.a].rank, node.rank);
}

std::string ExpressionTable::describe_difference(int found, int expected) const {
  while (true) {
    Node left = nodes_[found];
    Node right = nodes_[expected];
    // Unequal leaves have unequal descriptions, so the descent never passes a leaf.
    if (describe(left) != describe(right))
      return fmt::format("it has {} where the schedule has {}", describe(left), describe(right));
    if (left.kind == Kind::reduce) {
      // Move a common operand to `b`, so that the descent follows the other one.
      if (left.a == right.a || left.a == right.b) std::swap(left.a, left.b);
      if (right.a == left.b) std::swap(right.a, right.b);
      if (left.b != right.b)
        return fmt::format("{} has different operands from the schedule's", describe(left));
    }
    found = left.a;
    expected = right.a;
  }
}

}  // namespace tutti::plan_verifier
