// A reference implementation of the rules in docs/format.md, written for clarity and not for speed.
// It tries every message size, keeps happens-before as a full table, and uses multisets as values.
#pragma once

#include <tutti/compiler/schedule/schedule.h>

#include <string>

namespace tutti::test {

/// Returns "ok", or the name of the first kind of error.
std::string reference_verdict(const Schedule& schedule);

}  // namespace tutti::test
