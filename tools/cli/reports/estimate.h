// A schedule's predicted time and bandwidth, which every report of the simulator shows.
#pragma once

#include <tutti/compiler/simulate/simulator.h>
#include <tutti/tools/cli/console.h>

#include <cstdint>
#include <optional>
#include <string>

namespace tutti::cli {

/// Returns the size of `Topology::links()`, without listing the links.
std::int64_t count_links(const Topology& topology);

/// Returns the upper bound on algorithm bandwidth (algbw) that the topology's narrowest cut
/// imposes, in GB/s. Returns nullopt for an unknown or custom collective, a single rank, or a
/// topology with too many links to list.
std::optional<double> bound_algbw(const Topology& topology,
                                  const std::optional<Collective>& collective);

/// A schedule's predicted performance at one size.
struct Estimate {
  std::int64_t bytes = 0;              ///< Size of the larger buffer.
  double time = 0;                     ///< In microseconds.
  std::optional<double> link_algbw{};  ///< The algbw that saturates the busiest link, in GB/s.
  std::optional<double> bound{};       ///< The result of `bound_algbw`.
};

/// Returns an indented line for the predicted time, and one each for `link_algbw` and `bound` if
/// they are set. There is no trailing newline.
std::string describe(const Estimate& estimate);

Json to_json(const Estimate& estimate);

/// Returns, for example, "12.3 us" or "4.56 ms".
std::string format_time(double microseconds);

/// Formats GB/s with four significant digits, or as a whole number from 1000 up.
std::string format_bandwidth(double bandwidth);

}  // namespace tutti::cli
