// What the commands that ask the simulator share: their arguments, and the figures that they print.
#pragma once

#include <tutti/compiler/synthesis/candidate.h>
#include <tutti/tools/cli/commands.h>
#include <tutti/tools/cli/console.h>

#include <cstdint>
#include <optional>
#include <string>

namespace tutti::cli {

CostModel model_of(const ModelArguments& arguments, const Flag& target);

Goal goal_of(const GoalArguments& arguments, const Topology& topology);

/// Whether `links()` would list them.
bool is_listable(const Topology& topology);

/// Nothing for a custom collective, for one rank, or where there are too many links to list.
std::optional<double> bound_algbw(const Topology& topology,
                                  const std::optional<Collective>& collective);

struct Forecast {
  std::int64_t bytes = 0;
  double time = 0;
  std::optional<double> link_algbw{};
  std::optional<double> bound{};
};

/// Three lines, with no final line break.
std::string describe(const Forecast& forecast);

Json to_json(const Forecast& forecast);

/// "12.3 us", "4.56 ms".
std::string format_time(double microseconds);

/// With four digits, and no exponent where that can be.
std::string format_bandwidth(double bandwidth);

}  // namespace tutti::cli
