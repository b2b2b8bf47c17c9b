// The rules of docs/format.md, written for clarity and with no care for speed: every size of
// message is tried, happens-before is a full table, and values are multisets.
#pragma once

#include <tutti/compiler/schedule/schedule.h>

#include <string>

namespace tutti::test {

/// "ok", or the first kind of error.
std::string model_verdict(const Schedule& schedule);

}  // namespace tutti::test
