#include <tutti/compiler/verify/plan/results.h>
#include <tutti/compiler/verify/plan/schedule_outputs.h>
#include <tutti/dsl/support/index_span.h>
#include <tutti/dsl/tensor/box_table.h>

#include <algorithm>

namespace tutti::plan_verifier {
namespace {

class PlanResultChecker {
 public:
  PlanResultChecker(const VerifiedSchedule& schedule, const PlanIndex& index)
      : index_(index),
        collective_(index.plan().collective),
        chunks_(collective_.config().chunks),
        expected_(schedule_outputs(schedule, collective_, expressions_)),
        values_(index.location_count()),
        range_starts_(chunks_) {}

  void run() {
    for (int chunk = 0; chunk < chunks_; ++chunk) range_starts_[chunk] = chunk;
    for (int rank = 0; rank < collective_.ranks(); ++rank)
      if (collective_.has_input(rank)) define_inputs(rank);
    for (const PlanIndex::RankLevel& entry : index_.levels())
      for_each_op(entry.rank, *entry.level,
                  [&](const OpId& id, const PlanOp& op) { execute(id, op); });
    for (int rank = 0; rank < collective_.ranks(); ++rank) {
      const IndexSpan parts = accessible_output_parts(rank);
      for (int part = parts.first; part < parts.end; ++part)
        check_output({MemorySpace::output, rank, part});
    }
  }

 private:
  /// The contents of a location. `divisor` is what the value has been divided by under avg. It is
  /// kept outside the expression, because dividing before or after a hop gives the same result.
  struct Value {
    int expression = none;
    int divisor = 1;
    OpId writer{};
  };

  Value& value_at(const Operand& operand, int first_chunk) {
    return values_[index_.location(operand, first_chunk)];
  }

  /// Returns the output parts that an operand can name, directly or through an input in place.
  IndexSpan accessible_output_parts(int rank) const {
    const Parts parts = collective_.parts(rank);
    if (collective_.has_output(rank)) return {0, parts.output};
    if (!collective_.in_place() || !collective_.has_input(rank)) return {};
    const int first = collective_.input_offset(rank) / chunks_;
    return {first, std::min(first + parts.input, parts.output)};
  }

  void define_inputs(int rank) {
    for (int part = 0; part < collective_.parts(rank).input; ++part)
      std::fill_n(&value_at({MemorySpace::input, rank, part}, 0), chunks_,
                  Value{.expression = expressions_.input(rank, part)});
  }

  void execute(const OpId& id, const PlanOp& op) {
    const auto [first, count] = op.chunks;
    if (range_starts_[first + count - 1] != first) std::fill_n(&range_starts_[first], count, first);

    int result = op.sources.empty() ? expressions_.identity(id.rank) : none;
    int divisor = op.divisor;
    for (const Operand& source : op.sources) {
      const Value& value = value_at(source, first);
      if (value.expression == none)
        reject(uninitialized, "{} reads {} before anything has written it", describe(id),
               describe(source));
      if (value.divisor != 1) {
        if (op.sources.size() > 1 || op.divisor != 1)
          reject(wrong_result, "{} reduces or divides {}, which {} wrote already divided",
                 describe(id), describe(source), describe(value.writer));
        divisor = value.divisor;
      }
      const int loaded = expressions_.move_to(id.rank, value.expression);
      result = result == none ? loaded : expressions_.reduce(result, loaded);
    }
    for (const Operand& target : op.targets)
      value_at(target, first) = {expressions_.move_to(target.rank, result), divisor, id};
  }

  void check_output(const Operand& output) {
    const std::optional<Sources> sources = collective_.part_sources(output.rank, output.index);
    if (!sources) return check_untouched(output);
    int contributions = 0;
    for (const Source& source : *sources) contributions += source.ranks;

    for (int chunk = 0; chunk < chunks_; ++chunk) {
      const Value& value = value_at(output, range_starts_[chunk]);
      const int expected = contributions == 0
                               ? expressions_.identity(output.rank)
                               : expected_[output.rank][output.index * chunks_ + chunk];
      if (value.expression != expected && !value.writer.exists())
        reject(wrong_result, "nothing writes chunk {} of {}", chunk, describe(output));
      if (value.expression != expected)
        reject(wrong_result, "{} writes a wrong value to chunk {} of {}: {}",
               describe(value.writer), chunk, describe(output),
               expressions_.describe_difference(value.expression, expected));
      if (value.divisor != avg_divisor(collective_, contributions))
        reject(wrong_result, "{} writes {} divided by {}, but it has {} contributions",
               describe(value.writer), describe(output), value.divisor, contributions);
    }
  }

  void check_untouched(const Operand& output) {
    for (int chunk = 0; chunk < chunks_; ++chunk)
      if (const OpId& writer = value_at(output, chunk).writer; writer.exists())
        reject(wrong_result, "{} writes {}, which the collective leaves unspecified",
               describe(writer), describe(output));
  }

  const PlanIndex& index_;
  const Collective& collective_;
  int chunks_;  // The number of chunks in a part.
  ExpressionTable expressions_;
  std::vector<std::vector<int>> expected_;  // The schedule's outputs, indexed by rank and chunk.
  std::vector<Value> values_;               // Indexed by location.
  std::vector<int> range_starts_;  // For each chunk of a part, the first chunk of its range.
};

}  // namespace

void check_results(const VerifiedSchedule& schedule, const PlanIndex& index) {
  PlanResultChecker(schedule, index).run();
}

}  // namespace tutti::plan_verifier
