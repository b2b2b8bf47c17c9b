// How the plan verifier names operations and operands, and how it reports a fault.
#pragma once

#include <tutti/compiler/plan/execution_plan.h>
#include <tutti/compiler/verify/plan/plan_error.h>

#include <fmt/core.h>

#include <string>
#include <utility>

namespace tutti::plan_verifier {

using enum PlanErrorKind;

/// Identifies an operation. The default value identifies none.
struct OpId {
  int rank = none;
  int level = none;     ///< The index of its level.
  int position = none;  ///< Among the operations of that level.

  bool exists() const { return rank != none; }
  bool operator==(const OpId&) const = default;
};

/// Returns text such as "rank 3, level 1, operation 0".
inline std::string describe(const OpId& id) {
  return fmt::format("rank {}, level {}, operation {}", id.rank, id.level, id.position);
}

/// Returns text such as "slot[2] of rank 3".
inline std::string describe(const Operand& operand) {
  return fmt::format("{}[{}] of rank {}", name(operand.space), operand.index, operand.rank);
}

/// Throws a PlanError with the formatted message.
template <class... Args>
[[noreturn]] void reject(PlanErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw PlanError(kind, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace tutti::plan_verifier
