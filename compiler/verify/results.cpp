#include <tutti/compiler/verify/output_checker.h>
#include <tutti/compiler/verify/recognize.h>
#include <tutti/compiler/verify/results.h>
#include <tutti/compiler/verify/symbolic_state.h>
#include <tutti/dsl/support/text.h>

#include <ranges>

namespace tutti {
namespace {

Collective with_resolved_root(const Specification& spec, const SymbolicState& state) {
  return spec.any_root ? with_best_root(spec.collective, state.outputs()) : spec.collective;
}

class ScheduleResultChecker final : OutputChecker {
 public:
  ScheduleResultChecker(const StepGraph& step_graph, const ChunkNumbering& chunk_ids,
                        const Specification& spec, std::span<const int> order, Findings& findings)
      : OutputChecker(findings),
        step_graph_(step_graph),
        chunk_ids_(chunk_ids),
        spec_(spec),
        order_(order),
        state_(step_graph, chunk_ids, spec.collective, order),
        collective_(with_resolved_root(spec, state_)) {}

  std::optional<Collective> check(const Schedule& schedule) {
    for (const auto& [node, chunk] : state_.uninitialized_reads())
      report_uninitialized_read(node, format_range(name(chunk.buffer), chunk.offset));
    if (!state_.uninitialized_reads().empty()) return std::nullopt;

    const WrongChunks wrong = find_wrong_chunks(collective_, state_.outputs());
    std::optional<Collective> computed = collective_;
    if (spec_.sizes_only || wrong.count > 0)
      computed = recognize_collective(schedule, step_graph_, order_, collective_.in_place());
    if (wrong.count > 0) {
      report_wrong_chunks(collective_, wrong, computed);
    } else {
      warn_of_reduction_orders(collective_, spec_.sizes_only);
      if (!collective_.in_place()) check_input_is_kept();
    }
    return computed;
  }

 private:
  void check_input_is_kept() {
    for (int node = 0; node < length(step_graph_.nodes); ++node)
      if (step_graph_.step(node).dst.buffer == BufferKind::input &&
          chunk_ids_.accesses_of(step_graph_, node).write != none)
        return warn_of_overwritten_input(node);
  }

  int last_writer(OutputChunk chunk) const override {
    if (!chunk_ids_.has_id(chunk.rank, {BufferKind::output, chunk.index})) return none;
    const int chunk_id = chunk_ids_.at(chunk.rank, {BufferKind::output, chunk.index});
    for (const int node : std::views::reverse(order_))
      if (const ChunkAccess access = chunk_ids_.accesses_of(step_graph_, node);
          access.write != none && chunk_id >= access.write &&
          chunk_id < access.write + access.count)
        return node;
    return none;
  }

  SymbolicOutputs outputs() const override { return state_.outputs(); }
  std::string describe_step(int node) const override { return step_graph_.describe(node); }
  int line_of_step(int node) const override { return step_graph_.step(node).line; }
  int line_of_rank(int rank) const override { return step_graph_.gpus[rank]->line; }

  const StepGraph& step_graph_;
  const ChunkNumbering& chunk_ids_;
  const Specification& spec_;
  std::span<const int> order_;
  SymbolicState state_;
  Collective collective_;
};

}  // namespace

std::optional<Collective> check_results(const Schedule& schedule, const StepGraph& step_graph,
                                        const ChunkNumbering& chunk_ids, const Specification& spec,
                                        std::span<const int> order, Findings& findings) {
  return ScheduleResultChecker(step_graph, chunk_ids, spec, order, findings).check(schedule);
}

std::int64_t count_result_errors(const StepGraph& step_graph, const ChunkNumbering& chunk_ids,
                                 const Specification& spec, std::span<const int> order) {
  const SymbolicState state(step_graph, chunk_ids, spec.collective, order);
  return length(state.uninitialized_reads()) +
         find_wrong_chunks(with_resolved_root(spec, state), state.outputs()).count;
}

}  // namespace tutti
