// Describes, for people, whether each MSCCL runtime loads a schedule and for which calls.
#pragma once

#include <tutti/compiler/verify/verify.h>

#include <string>

namespace tutti::cli {

/// Returns, for example, "loads it, and selects it in place, up to 1 GiB".
std::string describe(const TargetSupport& support);

/// Returns an indented line for each runtime and, if any runtime selects the schedule, one about
/// the calls that fall back to NCCL. There is no trailing newline.
std::string describe_target_support(const Verdict& verdict);

}  // namespace tutti::cli
