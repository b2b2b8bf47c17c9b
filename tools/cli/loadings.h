// What the MSCCL runtimes make of a schedule, in plain words.
#pragma once

#include <tutti/compiler/verify/verify.h>

#include <string>

namespace tutti::cli {

/// "loads it, and selects it in place, up to 1 GiB".
std::string describe(const TargetSupport& loading);

/// An indented line for each runtime, and one on the calls that fall back. No final line break.
std::string describe_loadings(const Verdict& verdict);

}  // namespace tutti::cli
