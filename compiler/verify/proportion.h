#pragma once

#include <tutti/compiler/schedule/schedule.h>

#include <cstdint>
#include <optional>
#include <string>

namespace tutti {

/// Verifying costs time and memory by the chunk, so a small file must not claim many. Says so, if
/// `buffer_chunks`, the steps' counts and the specification's sources add up to too many for the
/// number of steps.
std::optional<std::string> find_disproportion(const Schedule& schedule, std::int64_t buffer_chunks);

}  // namespace tutti
