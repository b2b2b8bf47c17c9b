// Parses the arguments of the commands that use the simulator.
#pragma once

#include <tutti/compiler/synthesis/candidate.h>
#include <tutti/tools/cli/commands.h>

namespace tutti::cli {

CostModel parse_cost_model(const ModelArguments& arguments, const Flag& target);

/// Returns a goal with default options. `settings` may have root=R and in_place=BOOL.
Goal parse_goal(std::string_view collective, const std::vector<std::string>& settings,
                const Topology& topology);

Goal parse_goal(const GoalArguments& arguments, const Topology& topology);

}  // namespace tutti::cli
