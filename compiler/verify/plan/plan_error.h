// The error that the plan verifier throws, and its kinds.
#pragma once

#include <tutti/dsl/error.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace tutti {

enum class PlanErrorKind : std::uint8_t {
  malformed,      ///< The plan breaks a rule of execution_plan.h.
  deadlock,       ///< A wait for a signal, a flag or a credit may never end.
  race,           ///< Two accesses to one location are unordered, and one of them writes.
  uninitialized,  ///< An operation reads a location that the iteration has not written.
  wrong_result,   ///< An output is not what the schedule computes.
  call_boundary,  ///< A rank may touch the memory of a peer that is not in the call.
  slot_reuse,     ///< A slot may be written while an earlier iteration or call still uses it.
};

inline constexpr std::array<std::string_view, 7> plan_error_kind_names{
    "malformed",    "deadlock",      "race",      "uninitialized",
    "wrong-result", "call-boundary", "slot-reuse"};

constexpr std::string_view name(PlanErrorKind kind) {
  return plan_error_kind_names[static_cast<int>(kind)];
}

/// Plans come from tutti's own lowering, so a faulty one is a bug in tutti.
class PlanError : public InternalError {
 public:
  PlanError(PlanErrorKind kind, const std::string& message)
      : InternalError("invalid execution plan: " + message + " [" + std::string(name(kind)) + "]"),
        kind_(kind) {}

  PlanErrorKind kind() const { return kind_; }

 private:
  PlanErrorKind kind_;
};

}  // namespace tutti
