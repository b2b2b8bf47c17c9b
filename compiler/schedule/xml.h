// MSCCL XML, in and out. Neither direction verifies: VerifiedSchedule does.
#pragma once

#include <tutti/compiler/schedule/schedule.h>

#include <functional>
#include <string>
#include <string_view>

namespace tutti {

/// The version of the elements that tutti adds to the format.
inline constexpr int extras_version = 1;

/// Takes any well-formed XML. What is not a schedule is a UsageError at its line of `file`.
Schedule parse_xml(std::string bytes, std::string file);

Schedule read_xml(const std::string& path);

/// Takes the text piece by piece, so that it is never all in memory.
using Sink = std::function<void(std::string_view)>;

/// Writes the syntax that the parsers of all the MSCCL runtimes accept.
void write_xml(const Schedule& schedule, const Sink& sink);

std::string to_xml(const Schedule& schedule);

}  // namespace tutti
