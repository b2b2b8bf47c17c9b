// What a schedule says that it computes, which is also what gives its buffers their sizes.
#pragma once

#include <tutti/compiler/schedule/schedule.h>
#include <tutti/compiler/verify/findings.h>

#include <optional>

namespace tutti {

/// What to hold a schedule against, in place of what its header says.
struct VerifyOptions {
  std::optional<Pattern> pattern{};
  std::optional<int> root{};
};

struct Claim {
  Collective collective;
  bool any_root = false;     ///< It names no root, so any that fits will do.
  bool unspecified = false;  ///< It is custom and has no specification: only the sizes hold.
  int chunks = 0;            ///< What a size in bytes is divided by, to give a chunk's.
};

/// Gives nothing, and reports `malformed`, where the header's sizes do not fit the collective.
std::optional<Claim> find_claim(const Schedule& schedule, const VerifyOptions& options,
                                bool in_place, Findings& findings);

}  // namespace tutti
