// Finds the schedule to run at each size: of the library's programs over instances and protocols,
// and of what synthesis makes, the one that the simulator finds fastest.
#pragma once

#include <tutti/compiler/synthesis/candidate.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tutti {

/// A program that the tuner tries in addition to the synthesized ones.
struct TuningProgram {
  std::string name;
  /// Records the program. A ProgramError means that it cannot run on the topology.
  std::function<Program(const Topology&)> record;
};

struct Tuning {
  /// One schedule, with its range of sizes in its header as the target reads them.
  struct Range {
    std::int64_t first = 0;
    std::optional<std::int64_t> last{};  ///< Included. Nothing for no limit.
    Candidate candidate;
  };

  /// The predictions at one size.
  struct Row {
    std::int64_t bytes = 0;
    int range = 0;
    double time = 0;
    double min_time = 0;              ///< Of all that was tried.
    std::optional<Recipe> library{};  ///< The fastest library program, if any can run there.
    double library_time = 0;
  };

  std::vector<Range> ranges{};  ///< Ascending, with no gap and no overlap.
  std::vector<Row> rows{};
  int tried = 0;
};

/// The ranges go from the goal's `min_bytes`, or 0, to its `max_bytes`. Without that the last has
/// no limit, or ends at 1 GiB for a target that needs one. `progress` is told what is being tried.
Tuning tune(const Topology& topology, const Goal& goal, std::span<const TuningProgram> programs,
            const std::function<void(std::string_view)>& progress = {});

}  // namespace tutti
