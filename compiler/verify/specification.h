// Determines the collective that a schedule is verified against, from the schedule's header and
// the caller's options. That collective also gives the sizes of the input and output buffers.
#pragma once

#include <tutti/compiler/schedule/schedule.h>
#include <tutti/compiler/verify/findings.h>
#include <tutti/dsl/api.h>

#include <optional>

namespace tutti {

struct VerifyOptions {
  /// If set, `kind` and `root` override the collective and the root in the schedule's header.
  std::optional<CollectiveKind> kind{};
  std::optional<int> root{};
  /// The runtime that must load the schedule. The deadlock check uses this runtime's message sizes.
  Target target = Target::tutti;
};

struct Specification {
  Collective collective;
  bool any_root = false;    ///< No root is given, so the verifier infers it from the outputs.
  bool sizes_only = false;  ///< A custom schedule that does not specify its outputs.
};

/// Throws a UsageError if `options.root` is not one of `ranks` ranks.
void require_valid_root(const VerifyOptions& options, int ranks, const Findings& findings);

/// Returns the specification for one in-place mode. Reports `malformed` and returns nullopt if the
/// header does not describe a valid collective. Throws UsageError if `options.root` is not a rank.
TUTTI_PRIVATE_API std::optional<Specification> resolve_specification(const Schedule& schedule,
                                                                     const VerifyOptions& options,
                                                                     bool in_place,
                                                                     Findings& findings);

}  // namespace tutti
