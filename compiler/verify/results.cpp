#include <tutti/compiler/verify/outcome.h>
#include <tutti/compiler/verify/recognize.h>
#include <tutti/compiler/verify/results.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <utility>

namespace tutti {
namespace {

Collective resolve_root(const Claim& claim, const Outcome& outcome) {
  return claim.any_root ? with_best_root(claim.collective, outcome) : claim.collective;
}

class ResultChecker {
 public:
  ResultChecker(const StepGraph& step_graph, const ChunkNumbering& cells, const Claim& claim,
                std::span<const int> order, Findings& findings)
      : step_graph_(step_graph),
        cells_(cells),
        claim_(claim),
        order_(order),
        findings_(findings),
        outcome_(step_graph, cells, claim.collective, order),
        collective_(resolve_root(claim, outcome_)) {}

  std::optional<Collective> check(const Schedule& schedule) {
    report_blind_reads();
    if (findings_.failed()) return std::nullopt;

    const WrongChunks wrong = find_wrong_chunks(collective_, outcome_.values(), outcome_.outputs());
    std::optional<Collective> computed = collective_;
    if (claim_.unspecified || wrong.count > 0)
      computed = recognize(schedule, step_graph_, order_, collective_.in_place());
    if (wrong.count > 0) {
      report_wrong_chunks(wrong, computed);
    } else {
      warn_of_reduction_orders();
      warn_of_overwritten_input();
    }
    return computed;
  }

 private:
  void report_blind_reads() {
    for (const auto& [node, chunk] : outcome_.blind_reads())
      findings_.add(
          FindingKind::uninitialized,
          {.place = findings_.at(step_graph_.step(node).line),
           .message =
               fmt::format("{} reads {}, which nothing has written", step_graph_.describe(node),
                           format_range(name(chunk.buffer), chunk.offset)),
           .help = "scratch, and output that is not input, start undefined: write it first"},
          {node});
  }

  void report_wrong_chunks(const WrongChunks& wrong, const std::optional<Collective>& computed) {
    for (const OutputChunk& chunk : wrong.first) {
      Mismatch mismatch =
          explain(collective_, outcome_.values(), chunk, outcome_.output(chunk.rank, chunk.index));
      const int writer = last_writer(chunk);
      Diagnostic diagnostic{.place = findings_.at(line_of(chunk)),
                            .message = std::move(mismatch.message),
                            .help = std::move(mismatch.help)};
      std::vector<int> blamed;
      if (writer != none && writer != mismatch.culprit)
        diagnostic.notes.push_back(note(blamed.emplace_back(writer), "this writes it last"));
      if (mismatch.culprit)
        diagnostic.notes.push_back(note(blamed.emplace_back(*mismatch.culprit), mismatch.deed));
      if (computed)
        diagnostic.help = fmt::format("the steps compute {}, not {}", to_string(*computed),
                                      to_string(collective_));
      findings_.add(FindingKind::wrong_result, std::move(diagnostic), std::move(blamed));
    }
    findings_.add_unshown(FindingKind::wrong_result, wrong.count - length(wrong.first));
  }

  void warn_of_reduction_orders() {
    const Values& values = outcome_.values();
    std::unordered_map<std::uint64_t, OutputChunk> holders;  // by content
    for (int rank = 0; rank < collective_.ranks(); ++rank)
      for (int index = 0; index < collective_.output_chunks(rank); ++index) {
        const Value value = outcome_.output(rank, index);
        if (value == Value::undefined || !values.origin(value)) continue;
        const OutputChunk chunk{.rank = rank, .index = index};
        const auto known = holders.find(values.content_hash(value));
        if (known == holders.end()) {
          if (matters(chunk)) holders.emplace(values.content_hash(value), chunk);
          continue;
        }
        const OutputChunk other = known->second;
        if (other.rank == rank || !differs_in_order(chunk, other) || !matters(chunk)) continue;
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
          cells_.accesses_of(step_graph_, node).write != none)
        return findings_.warn(
            FindingKind::overwrites_input, step_graph_.step(node).line,
            step_graph_.describe(node) + " overwrites the input, out of place",
            "write to the output or to scratch; callers expect to keep their input");
  }

  bool matters(OutputChunk chunk) const {
    return claim_.unspecified || collective_.sources(chunk.rank, chunk.index).has_value();
  }

  bool differs_in_order(OutputChunk a, OutputChunk b) const {
    return outcome_.values().order_hash(outcome_.output(a.rank, a.index)) !=
           outcome_.values().order_hash(outcome_.output(b.rank, b.index));
  }

  int last_writer(OutputChunk chunk) const {
    const int cell = cells_.at(chunk.rank, {BufferKind::output, chunk.index});
    for (const int node : std::views::reverse(order_))
      if (const ChunkAccess touch = cells_.accesses_of(step_graph_, node);
          touch.write != none && cell >= touch.write && cell < touch.write + touch.count)
        return node;
    return none;
  }

  int line_of(OutputChunk chunk) const {
    const int writer = last_writer(chunk);
    return writer == none ? step_graph_.gpus[chunk.rank]->line : step_graph_.step(writer).line;
  }

  Note note(int node, const std::string& remark) const {
    return {findings_.at(step_graph_.step(node).line), step_graph_.describe(node) + ": " + remark};
  }

  const StepGraph& step_graph_;
  const ChunkNumbering& cells_;
  const Claim& claim_;
  std::span<const int> order_;
  Findings& findings_;
  Outcome outcome_;
  Collective collective_;
};

}  // namespace

std::optional<Collective> check_results(const Schedule& schedule, const StepGraph& step_graph,
                                        const ChunkNumbering& cells, const Claim& claim,
                                        std::span<const int> order, Findings& findings) {
  return ResultChecker(step_graph, cells, claim, order, findings).check(schedule);
}

std::int64_t count_result_faults(const StepGraph& step_graph, const ChunkNumbering& cells,
                                 const Claim& claim, std::span<const int> order) {
  const Outcome outcome(step_graph, cells, claim.collective, order);
  return length(outcome.blind_reads()) +
         find_wrong_chunks(resolve_root(claim, outcome), outcome.values(), outcome.outputs()).count;
}

}  // namespace tutti
