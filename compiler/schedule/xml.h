// Reads and writes MSCCL XML. Neither direction verifies the schedule; VerifiedSchedule does that.
#pragma once

#include <tutti/compiler/schedule/schedule.h>
#include <tutti/dsl/api.h>

#include <functional>
#include <string>
#include <string_view>

namespace tutti {

/// The version of the <tutti> element, which is tutti's extension to the format.
inline constexpr int extension_version = 1;

/// Parses a schedule from any well-formed XML, not only the subset that the runtimes accept. Throws
/// a UsageError that names `file` and the line if the text is not a schedule.
Schedule parse_xml(std::string bytes, std::string file);

/// Reads the file at `path`, and parses it with `parse_xml`.
TUTTI_PRIVATE_API Schedule read_xml(const std::string& path);

/// Receives output text in pieces, so that a large file is never in memory all at once.
using Sink = std::function<void(std::string_view)>;

/// Writes the schedule in the subset of XML that all the MSCCL runtimes accept. Throws a UsageError
/// if a name is too long or has a control character that XML cannot represent.
TUTTI_PRIVATE_API void write_xml(const Schedule& schedule, const Sink& sink);

std::string to_xml(const Schedule& schedule);

}  // namespace tutti
