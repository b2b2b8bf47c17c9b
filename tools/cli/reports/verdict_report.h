// The verifier's verdict on a schedule.
#pragma once

#include <tutti/compiler/verify/verdict.h>
#include <tutti/tools/cli/console.h>

namespace tutti::cli {

Json to_json(const std::string& file, const Verdict& verdict);

/// Returns "FAILED: race", for example, or "ok: " with the collective and the runtimes that load
/// the schedule. The findings are not listed. There is no trailing newline.
std::string summarize_verdict(const Verdict& verdict);

}  // namespace tutti::cli
