// Describes a schedule in one line.
#pragma once

#include <tutti/compiler/verify/verified_schedule.h>

#include <string>

namespace tutti::cli {

/// Returns the schedule's file or, if it was not read from a file, its name.
std::string display_name(const Schedule& schedule);

/// Returns, for example, "allreduce on 8 ranks, in place: ", followed by `describe_size`.
std::string summarize(const VerifiedSchedule& verified);

/// Returns, for example, "96 steps in 16 thread blocks, verified".
std::string describe_size(const VerifiedSchedule& verified);

}  // namespace tutti::cli
