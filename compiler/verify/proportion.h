#pragma once

#include <tutti/compiler/schedule/schedule.h>

#include <optional>
#include <string>

namespace tutti {

/// Verifying costs time and memory by the chunk, so a small file must not claim many. Says so, if
/// the buffers in use, the steps' counts and the specification's sources add up to too many for the
/// number of steps. Every range must lie within its buffer.
std::optional<std::string> find_disproportion(const Schedule& schedule,
                                              const Collective& collective);

}  // namespace tutti
