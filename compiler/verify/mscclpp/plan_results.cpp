#include <tutti/compiler/verify/mscclpp/plan_results.h>
#include <tutti/compiler/verify/output_checker.h>
#include <tutti/compiler/verify/recognize.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace tutti::mscclpp {
namespace {

/// The algebra of Evaluation in which a value is a multiset of input chunks.
struct ContributionAlgebra {
  ValueTable& values;

  int input(int rank, int chunk) const { return static_cast<int>(values.input(rank, chunk)); }
  static int move_to(int /*rank*/, int value) { return value; }
  int reduce(int first, int second, int event) const {
    return static_cast<int>(values.reduce(Value{first}, Value{second}, event));
  }
};

SymbolicOutputs outputs_in_piece(const ValueTable& values, const Evaluation& evaluation,
                                 int piece) {
  return {values, [&evaluation, piece](int rank, int index) {
            return Value{evaluation.output(rank, index, piece)};
          }};
}

/// Returns the first rank whose buffers do not have the sizes of a standard collective, or `none`.
int find_unsuitable_rank(const Plan& plan, CollectiveKind kind) {
  const Parts parts = standard_parts(kind, length(plan.ranks));
  const std::int64_t chunks = plan.ranks[0].declared(BufferKind::input) / parts.input;
  for (int rank = 0; rank < length(plan.ranks); ++rank)
    if (plan.ranks[rank].declared(BufferKind::input) != chunks * parts.input ||
        plan.ranks[rank].declared(BufferKind::output) != chunks * parts.output)
      return rank;
  return none;
}

Collective standard_collective(const Plan& plan, CollectiveKind kind, int root) {
  const int ranks = length(plan.ranks);
  const int chunks = plan.ranks[0].declared(BufferKind::input) / standard_parts(kind, ranks).input;
  return {kind, {ranks, chunks, plan.in_place, has_root(kind) ? root : 0}};
}

/// Returns what is wrong with the sizes of a rank's buffers, or "".
std::string find_size_problem(const Plan& plan, int rank, CollectiveKind kind, bool is_unsuitable) {
  const auto [inputs, outputs, scratch] = plan.ranks[rank].chunks;
  const int ranks = length(plan.ranks);
  if (inputs == 0 || outputs == 0) return "MSCCL++ divides by both";
  if (is_unsuitable) {
    const Parts parts = standard_parts(kind, ranks);
    return fmt::format("{} on {} needs {} and {}, with one n on all ranks", name(kind),
                       pluralize(ranks, "rank"),
                       parts.input == 1 ? "n" : fmt::format("{}n", parts.input),
                       parts.output == 1 ? "n" : fmt::format("{}n", parts.output));
  }
  const auto [smaller, larger] = std::minmax(inputs, outputs);
  const auto [first_inputs, first_outputs, first_scratch] = plan.ranks[0].chunks;
  if (plan.in_place && ((smaller != larger && std::int64_t{smaller} * ranks != larger) ||
                        inputs != first_inputs || outputs != first_outputs))
    return "in place, all ranks need the same sizes, and the two must be equal, or one must be a "
           "rank's part of the other";
  return "";
}

}  // namespace

std::optional<Specification> specification_of(const Plan& plan, const VerifyOptions& options,
                                              Findings& findings) {
  const int ranks = length(plan.ranks);
  require_valid_root(options, ranks, findings);
  const CollectiveKind kind = options.kind.value_or(
      parse_collective_kind(plan.collective).value_or(CollectiveKind::custom));
  const int unsuitable = kind == CollectiveKind::custom ? none : find_unsuitable_rank(plan, kind);
  Parts largest{0, 0};
  for (int rank = 0; rank < ranks; ++rank) {
    const auto [inputs, outputs, scratch] = plan.ranks[rank].chunks;
    if (const std::string problem = find_size_problem(plan, rank, kind, rank == unsuitable);
        !problem.empty())
      findings.error(FindingKind::malformed, plan.ranks[rank].line,
                     fmt::format("rank {} has {} input_chunks and {} output_chunks, but {}", rank,
                                 inputs, outputs, problem));
    largest = {std::max(largest.input, inputs), std::max(largest.output, outputs)};
  }
  if (findings.failed()) return std::nullopt;
  if (kind == CollectiveKind::custom)
    return Specification{Collective("custom", {.ranks = ranks, .in_place = plan.in_place}, largest),
                         /*any_root=*/false, /*sizes_only=*/true};
  const std::optional<int> root = options.root ? options.root : plan.root;
  return Specification{standard_collective(plan, kind, root.value_or(0)),
                       /*any_root=*/has_root(kind) && !root};
}

/// Checks one piece of every output chunk. Its steps are events.
class CallResults::PieceChecker final : OutputChecker {
 public:
  PieceChecker(const CallResults& results, int piece, Findings& findings)
      : OutputChecker(findings),
        results_(results),
        plan_(results.plan_),
        events_(results.graph_.events),
        piece_(piece) {}

  void report_uninitialized_reads() {
    std::set<const Instruction*> reported;
    for (const auto& [event, source] : results_.evaluation_.uninitialized_reads())
      if (reported.insert(events_[event].task.instruction).second)
        report_uninitialized_read(event, plan_.describe(source, events_[event].piece));
  }

  void check_outputs(const Collective& collective) {
    const WrongChunks wrong = find_wrong_chunks(collective, outputs());
    if (wrong.count > 0) return report_wrong_chunks(collective, wrong, results_.recognize());
    warn_of_reduction_orders(collective, /*checks_all=*/false);
  }

  void check_input_is_kept() {
    for (int event = 0; event < length(events_); ++event)
      if (const Move* move = events_[event].move;
          move != nullptr && std::ranges::count(move->targets, Space::input, &Location::space) > 0)
        return warn_of_overwritten_input(event);
  }

 private:
  int last_writer(OutputChunk chunk) const override {
    const int cell = results_.evaluation_.output_cell(chunk.rank, chunk.index, piece_);
    for (int event = length(events_) - 1; event >= 0; --event)
      if (const Move* move = events_[event].move)
        for (const Location& target : move->targets)
          if (plan_.cell(target, events_[event].piece) == cell) return event;
    return none;
  }

  SymbolicOutputs outputs() const override {
    return outputs_in_piece(results_.values_, results_.evaluation_, piece_);
  }
  std::string describe_step(int event) const override {
    return plan_.describe(events_[event].task);
  }
  int line_of_step(int event) const override { return events_[event].task.instruction->op->line; }
  int line_of_rank(int rank) const override { return plan_.resolved().plan->ranks[rank].line; }

  const CallResults& results_;
  const UnrolledPlan& plan_;
  const std::vector<Event>& events_;
  int piece_;
};

CallResults::CallResults(const UnrolledPlan& plan, const EventGraph& graph, const Collective& sizes,
                         int call)
    : plan_(plan),
      graph_(graph),
      values_(sizes),
      evaluation_(plan, graph, call, ContributionAlgebra{values_}) {}

bool CallResults::stores_same_value(int first_event, int second_event) const {
  const int first = evaluation_.result(first_event);
  const int second = evaluation_.result(second_event);
  if (first < 0 || second < 0) return first == second;
  return values_.order_hash(Value{first}) == values_.order_hash(Value{second});
}

void CallResults::check(Specification& spec, Findings& findings) const {
  PieceChecker(*this, 0, findings).report_uninitialized_reads();
  if (findings.failed()) return;

  const SymbolicOutputs first_piece = outputs_in_piece(values_, evaluation_, 0);
  if (spec.any_root) spec = {with_best_root(spec.collective, first_piece)};
  if (spec.sizes_only) {
    // A plan that is recognized as a reduce or a gather may also leave results on other ranks. But
    // in place, only a standard collective can say that the smaller buffer is inside the larger.
    const std::optional<Collective> standard = recognize();
    const Parts sizes = spec.collective.max_parts();
    const bool is_nested = spec.collective.in_place() && sizes.input != sizes.output;
    spec = {standard && (is_nested || !collects_at_root(standard->kind()))
                ? *standard
                : infer_custom_collective(spec.collective, first_piece, findings.location(0).file)};
  }
  for (int piece = 0; piece < plan_.max_pieces() && !findings.failed(); ++piece)
    PieceChecker(*this, piece, findings).check_outputs(spec.collective);
  if (!findings.failed() && !spec.collective.in_place())
    PieceChecker(*this, 0, findings).check_input_is_kept();
}

std::optional<Collective> CallResults::recognize() const {
  const Plan& plan = *plan_.resolved().plan;
  for (int number = 0; number < static_cast<int>(CollectiveKind::custom); ++number) {
    const auto kind = static_cast<CollectiveKind>(number);
    if (find_unsuitable_rank(plan, kind) != none) continue;
    Collective candidate = with_best_root(standard_collective(plan, kind, 0),
                                          outputs_in_piece(values_, evaluation_, 0));
    bool matches = true;
    for (int piece = 0; matches && piece < plan_.max_pieces(); ++piece)
      matches =
          find_wrong_chunks(candidate, outputs_in_piece(values_, evaluation_, piece), 1).count == 0;
    if (matches) return candidate;
  }
  return std::nullopt;
}

}  // namespace tutti::mscclpp
