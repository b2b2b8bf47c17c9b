// A schedule's predicted time on a topology, with its busiest links and its critical path.
#pragma once

#include <tutti/dsl/support/files.h>
#include <tutti/tools/cli/reports/estimate.h>

namespace tutti::cli {

struct SimulationReport {
  VerifiedSchedule verified;
  Topology topology;
  Prediction prediction{};
  Estimate estimate{};
  std::vector<LinkLoad> loads{};

  double bytes_on(const LinkLoad& load) const {
    return load.share * static_cast<double>(estimate.bytes);
  }

  /// Returns the fraction of the predicted time for which the link would be busy at its line rate.
  double utilization(const LinkLoad& load) const {
    return microseconds(bytes_on(load), load.link.bandwidth) / estimate.time;
  }
};

/// Throws a ProgramError if the schedule hangs at this size.
SimulationReport simulate(const VerifiedSchedule& verified, const Topology& topology,
                          const CostModel& model, std::int64_t bytes);

/// Writes the timeline as a trace for Perfetto, and commits the file.
void save_trace(const SimulationReport& simulation, OutputFile& file);

std::string to_text(const SimulationReport& simulation);
Json to_json(const SimulationReport& simulation);

}  // namespace tutti::cli
