// What the verifier finds. docs/verifier.md has its rules.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/collective.h>
#include <tutti/dsl/error.h>
#include <tutti/dsl/options.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tutti {

enum class FindingKind : std::uint8_t {
  malformed,
  deadlock,  ///< A warning, where it hangs only beyond its own range of sizes.
  race,
  uninitialized,
  wrong_result,
  target,
  // The rest are always warnings.
  reduction_order,
  overwrites_input,
  never_selected,  ///< This and the next are about an MSCCL runtime.
  hazard,
};

inline constexpr std::array<std::string_view, 10> finding_kind_names{
    "malformed",       "deadlock",         "race",
    "uninitialized",   "wrong-result",     "target",
    "reduction-order", "overwrites-input", "never-selected",
    "hazard"};

constexpr std::string_view name(FindingKind kind) {
  return finding_kind_names[static_cast<int>(kind)];
}

struct Finding {
  FindingKind kind = FindingKind::malformed;
  Diagnostic diagnostic{};
  /// Internal. Those to blame, as the wiring numbers them. In a deadlock each waits for the next.
  std::vector<int> steps{};
};

/// The calls for which a runtime runs a schedule that it has loaded.
struct Selection {
  std::optional<std::string> never{};  ///< The cause, if there is no such call.
  std::string calls{};                 ///< "in place, up to 1 GiB".
};

/// What one MSCCL runtime makes of a schedule.
struct TargetSupport {
  Target target = Target::tutti;
  std::optional<Diagnostic> refusal{};  ///< The first cause, if it would refuse or misread it.
  Selection selection{};                ///< Otherwise.
};

struct TUTTI_API Verdict {
  std::vector<Finding> errors{};
  std::vector<Finding> warnings{};
  /// What the steps compute, where that is known: the claimed collective, or else a standard one.
  std::optional<Collective> computes{};
  std::vector<TargetSupport> loadings{};  ///< For each runtime, unless it is malformed.
  int count_multiple = 1;                 ///< They select it only for counts that this divides.

  bool ok() const { return errors.empty(); }
  std::vector<Target> loads_in() const;
};

// An alias for the name in release 0.1.
using Loading = TargetSupport;

}  // namespace tutti
