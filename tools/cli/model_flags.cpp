#include <tutti/programs/params.h>
#include <tutti/tools/cli/flags.h>
#include <tutti/tools/cli/model_flags.h>
#include <tutti/tools/cli/schedule_output.h>

namespace tutti::cli {

CostModel parse_cost_model(const ModelArguments& arguments, const Flag& target) {
  return {.target = target_flag(target).value_or(Target::tutti),
          .block_bandwidth = bandwidth_flag("--block-bandwidth", arguments.block_bandwidth)};
}

Goal parse_goal(std::string_view collective, const std::vector<std::string>& settings,
                const Topology& topology) {
  const CollectiveKind kind = require_collective_kind(collective);
  std::vector parameters{
      in_place_parameter(kind == CollectiveKind::allreduce || kind == CollectiveKind::broadcast)};
  if (has_root(kind)) parameters.push_back(root_parameter());
  const Params params(parameters, settings);
  return {.kind = kind,
          .root = has_root(kind) ? params.root(topology.ranks()) : 0,
          .in_place = params.in_place()};
}

Goal parse_goal(const GoalArguments& arguments, const Topology& topology) {
  Goal goal = parse_goal(arguments.collective, arguments.settings, topology);
  goal.options = parse_compile_options(arguments.output);
  goal.block_bandwidth = parse_cost_model(arguments.model, {}).block_bandwidth;
  return goal;
}

}  // namespace tutti::cli
