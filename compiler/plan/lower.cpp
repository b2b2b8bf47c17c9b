#include <tutti/compiler/plan/lower.h>
#include <tutti/compiler/plan/op_graph.h>

#include <utility>

namespace tutti {

ExecutionPlan lower_to_plan(const VerifiedSchedule& schedule, const Dataflow& dataflow,
                            const LoweringOptions& options) {
  OpGraph graph = select_ops(dataflow, options);
  resolve_in_place_hazards(graph, dataflow.collective);
  ExecutionPlan plan = synchronize_ops(std::move(graph), dataflow.collective, options);
  static_cast<void>(schedule);
  return plan;
}

}  // namespace tutti
