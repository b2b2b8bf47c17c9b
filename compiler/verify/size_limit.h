// Limits a schedule's chunks in proportion to its steps. Verification takes time and memory per
// chunk, so without the limit a tiny file could demand a huge amount of both.
#pragma once

#include <tutti/compiler/schedule/schedule.h>

#include <optional>
#include <string>

namespace tutti {

/// Returns an error message if the buffers in use, the steps' counts and the sources that
/// `collective` lists add up to too many chunks for the number of steps. Every step's ranges must
/// lie within their buffers.
std::optional<std::string> find_size_limit_error(const Schedule& schedule,
                                                 const Collective& collective);

}  // namespace tutti
