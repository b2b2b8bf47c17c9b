#pragma once

#include <tutti/compiler/simulate/simulator.h>
#include <tutti/tools/cli/console.h>

#include <cstdint>
#include <optional>

namespace tutti::cli {

/// All that the page shows of a schedule, right or wrong. model.js reads it. With no size, it takes
/// one at which the schedule hangs, or else 1 MiB.
Json page_data(const Schedule& schedule, const Verdict& verdict, const Topology& topology,
               const CostModel& model, std::optional<std::int64_t> bytes);

}  // namespace tutti::cli
