// What a schedule says that it computes, which is also what gives its buffers their sizes.
#pragma once

#include <tutti/compiler/schedule/schedule.h>
#include <tutti/compiler/verify/findings.h>

#include <optional>

namespace tutti {

struct VerifyOptions {
  /// What to hold a schedule against, in place of what its header says.
  std::optional<CollectiveKind> kind{};
  std::optional<int> root{};
  /// The runtime that must load it, and whose sizes of message decide a deadlock.
  Target target = Target::tutti;
};

struct Claim {
  Collective collective;
  bool any_root = false;     ///< It names no root, so any that fits will do.
  bool unspecified = false;  ///< It is custom and has no specification: only the sizes hold.
};

/// Gives nothing, and reports `malformed`, where the header's sizes do not fit the collective.
std::optional<Claim> find_claim(const Schedule& schedule, const VerifyOptions& options,
                                bool in_place, Findings& findings);

}  // namespace tutti
