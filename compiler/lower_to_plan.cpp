#include <tutti/compiler/lower_to_plan.h>
#include <tutti/compiler/plan/op_graph.h>
#include <tutti/compiler/verify/plan/verify_plan.h>

#include <utility>

namespace tutti {
namespace {

void check_lowering_options(const LoweringOptions& options) {
  if (options.max_sources < 2 || options.max_targets < 2)
    throw InternalError("an operation must be allowed at least 2 sources and 2 targets");
  if (options.sync == SyncMode::flags &&
      (options.access != AccessMode::staged || options.initiator != Initiator::sender))
    throw InternalError("a plan with flags needs staged access, with the sender as initiator");
}

}  // namespace

ExecutionPlan lower_to_plan(const VerifiedSchedule& schedule, const Dataflow& dataflow,
                            const LoweringOptions& options) {
  check_lowering_options(options);
  OpGraph graph = select_ops(dataflow, options);
  resolve_in_place_hazards(graph, dataflow.collective);
  ExecutionPlan plan = synchronize_ops(std::move(graph), dataflow.collective, options);
  verify_plan(schedule, plan);
  return plan;
}

}  // namespace tutti
