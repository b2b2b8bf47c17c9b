#include <tutti/compiler/verify/recognize.h>
#include <tutti/compiler/verify/results.h>
#include <tutti/compiler/verify/symbolic_state.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <utility>

namespace tutti {
namespace {

Collective with_resolved_root(const Specification& spec, const SymbolicState& state) {
  return spec.any_root ? with_best_root(spec.collective, state) : spec.collective;
}

class ScheduleResultChecker {
 public:
  ScheduleResultChecker(const StepGraph& step_graph, const ChunkNumbering& chunk_ids,
                        const Specification& spec, std::span<const int> order, Findings& findings)
      : step_graph_(step_graph),
        chunk_ids_(chunk_ids),
        spec_(spec),
        order_(order),
        findings_(findings),
        state_(step_graph, chunk_ids, spec.collective, order),
        collective_(with_resolved_root(spec, state_)) {}

  std::optional<Collective> check(const Schedule& schedule) {
    report_uninitialized_reads();
    if (findings_.failed()) return std::nullopt;

    const WrongChunks wrong = find_wrong_chunks(collective_, state_.values(), state_.outputs());
    std::optional<Collective> computed = collective_;
    if (spec_.sizes_only || wrong.count > 0)
      computed = recognize_collective(schedule, step_graph_, order_, collective_.in_place());
    if (wrong.count > 0) {
      report_wrong_chunks(wrong, computed);
    } else {
      warn_of_reduction_orders();
      warn_of_overwritten_input();
    }
    return computed;
  }

 private:
  void report_uninitialized_reads() {
    for (const auto& [node, chunk] : state_.uninitialized_reads())
      findings_.add(
          FindingKind::uninitialized,
          {.place = findings_.location(step_graph_.step(node).line),
           .message =
               fmt::format("{} reads {}, which nothing has written", step_graph_.describe(node),
                           format_range(name(chunk.buffer), chunk.offset)),
           .help =
               "write it first: scratch starts undefined, as does output that aliases no input"},
          {node});
  }

  void report_wrong_chunks(const WrongChunks& wrong, const std::optional<Collective>& computed) {
    for (const OutputChunk& chunk : wrong.first) {
      Mismatch mismatch = explain_mismatch(collective_, state_.values(), chunk,
                                           state_.output(chunk.rank, chunk.index));
      const int writer = last_writer(chunk);
      Diagnostic diagnostic{.place = findings_.location(line_of(chunk)),
                            .message = std::move(mismatch.message),
                            .help = std::move(mismatch.help)};
      std::vector<int> steps;
      if (writer != none && writer != mismatch.faulty_reduction)
        diagnostic.notes.push_back(
            note(steps.emplace_back(writer), "this step writes the chunk last"));
      if (mismatch.faulty_reduction)
        diagnostic.notes.push_back(
            note(steps.emplace_back(*mismatch.faulty_reduction), mismatch.reduction_note));
      if (computed)
        diagnostic.help = fmt::format("the steps compute {}, not {}", to_string(*computed),
                                      to_string(collective_));
      findings_.add(FindingKind::wrong_result, std::move(diagnostic), std::move(steps));
    }
    findings_.add_omitted(FindingKind::wrong_result, wrong.count - length(wrong.first));
  }

  void warn_of_reduction_orders() {
    const ValueTable& values = state_.values();
    std::unordered_map<std::uint64_t, OutputChunk> first_seen;  // Keyed by content hash.
    for (int rank = 0; rank < collective_.ranks(); ++rank)
      for (int index = 0; index < collective_.output_chunks(rank); ++index) {
        const Value value = state_.output(rank, index);
        if (value == Value::undefined || !values.origin(value)) continue;
        const OutputChunk chunk{.rank = rank, .index = index};
        const auto known = first_seen.find(values.content_hash(value));
        if (known == first_seen.end()) {
          if (is_required(chunk)) first_seen.emplace(values.content_hash(value), chunk);
          continue;
        }
        const OutputChunk other = known->second;
        if (other.rank == rank || !differs_in_order(chunk, other) || !is_required(chunk)) continue;
        return findings_.warn(
            FindingKind::reduction_order, line_of(chunk),
            fmt::format("ranks {} and {} reduce output[{}] in different orders, so their "
                        "floating-point results can differ",
                        other.rank, rank, index),
            "reduce each chunk on one rank and pass it on, or use one order everywhere");
      }
  }

  void warn_of_overwritten_input() {
    if (collective_.in_place()) return;
    for (int node = 0; node < length(step_graph_.nodes); ++node)
      if (step_graph_.step(node).dst.buffer == BufferKind::input &&
          chunk_ids_.accesses_of(step_graph_, node).write != none)
        return findings_.warn(
            FindingKind::overwrites_input, step_graph_.step(node).line,
            step_graph_.describe(node) + " overwrites the input of an out-of-place call",
            "write to the output or to scratch; callers expect to keep their input");
  }

  /// Returns false if the collective leaves this output chunk unspecified.
  bool is_required(OutputChunk chunk) const {
    return spec_.sizes_only || collective_.sources(chunk.rank, chunk.index).has_value();
  }

  bool differs_in_order(OutputChunk a, OutputChunk b) const {
    return state_.values().order_hash(state_.output(a.rank, a.index)) !=
           state_.values().order_hash(state_.output(b.rank, b.index));
  }

  int last_writer(OutputChunk chunk) const {
    const int chunk_id = chunk_ids_.at(chunk.rank, {BufferKind::output, chunk.index});
    for (const int node : std::views::reverse(order_))
      if (const ChunkAccess access = chunk_ids_.accesses_of(step_graph_, node);
          access.write != none && chunk_id >= access.write &&
          chunk_id < access.write + access.count)
        return node;
    return none;
  }

  int line_of(OutputChunk chunk) const {
    const int writer = last_writer(chunk);
    return writer == none ? step_graph_.gpus[chunk.rank]->line : step_graph_.step(writer).line;
  }

  Note note(int node, const std::string& remark) const {
    return {findings_.location(step_graph_.step(node).line),
            step_graph_.describe(node) + ": " + remark};
  }

  const StepGraph& step_graph_;
  const ChunkNumbering& chunk_ids_;
  const Specification& spec_;
  std::span<const int> order_;
  Findings& findings_;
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
         find_wrong_chunks(with_resolved_root(spec, state), state.values(), state.outputs()).count;
}

}  // namespace tutti
