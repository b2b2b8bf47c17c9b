// Writes the self-contained HTML page that shows a schedule.
#pragma once

#include <tutti/compiler/schedule/xml.h>
#include <tutti/compiler/simulate/simulator.h>

namespace tutti::cli {

/// Verifies and simulates the schedule, writes the page, and returns the verdict. A schedule that
/// fails verification gets a page too. If `bytes` is not given, `page_data` chooses the size.
Verdict write_page(const Schedule& schedule, const Topology& topology, const CostModel& model,
                   std::optional<std::int64_t> bytes, const Sink& sink);

}  // namespace tutti::cli
