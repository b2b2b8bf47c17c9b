#include <tutti/compiler/verify/output_checker.h>

#include <fmt/core.h>

#include <unordered_map>
#include <utility>

namespace tutti {

void OutputChecker::report_uninitialized_read(int step, const std::string& chunk) {
  findings_.add(
      FindingKind::uninitialized,
      {.place = findings_.location(line_of_step(step)),
       .message = fmt::format("{} reads {}, which nothing has written", describe_step(step), chunk),
       .help = "write it first: scratch starts undefined, as does output that aliases no input"},
      {step});
}

void OutputChecker::report_wrong_chunks(const Collective& collective, const WrongChunks& wrong,
                                        const std::optional<Collective>& computed) {
  const SymbolicOutputs actual = outputs();
  for (const OutputChunk& chunk : wrong.first) {
    Mismatch mismatch =
        explain_mismatch(collective, actual.values, chunk, actual.at(chunk.rank, chunk.index));
    Diagnostic diagnostic{.place = findings_.location(line_of(chunk)),
                          .message = std::move(mismatch.message),
                          .help = std::move(mismatch.help)};
    std::vector<int> steps;
    const auto add_note = [&](int step, const std::string& remark) {
      steps.push_back(step);
      diagnostic.notes.push_back(
          {findings_.location(line_of_step(step)), describe_step(step) + ": " + remark});
    };
    if (const int writer = last_writer(chunk);
        writer != none && writer != mismatch.faulty_reduction)
      add_note(writer, "this step writes the chunk last");
    if (mismatch.faulty_reduction) add_note(*mismatch.faulty_reduction, mismatch.reduction_note);
    if (computed)
      diagnostic.help =
          fmt::format("the steps compute {}, not {}", to_string(*computed), to_string(collective));
    findings_.add(FindingKind::wrong_result, std::move(diagnostic), std::move(steps));
  }
  findings_.add_omitted(FindingKind::wrong_result, wrong.count - length(wrong.first));
}

void OutputChecker::warn_of_reduction_orders(const Collective& collective, bool checks_all) {
  const SymbolicOutputs actual = outputs();
  const ValueTable& values = actual.values;
  const auto is_checked = [&](OutputChunk chunk) {
    return checks_all || collective.sources(chunk.rank, chunk.index).has_value();
  };
  std::unordered_map<std::uint64_t, OutputChunk> first_seen;  // Keyed by content hash.
  for (int rank = 0; rank < collective.ranks(); ++rank) {
    const int chunks =
        checks_all || collective.has_output(rank) ? collective.output_chunks(rank) : 0;
    for (int index = 0; index < chunks; ++index) {
      const Value value = actual.at(rank, index);
      if (value == Value::undefined || !values.origin(value)) continue;
      const OutputChunk chunk{.rank = rank, .index = index};
      const auto known = first_seen.find(values.content_hash(value));
      if (known == first_seen.end()) {
        if (is_checked(chunk)) first_seen.emplace(values.content_hash(value), chunk);
        continue;
      }
      const OutputChunk other = known->second;
      if (other.rank == rank ||
          values.order_hash(value) == values.order_hash(actual.at(other.rank, other.index)) ||
          !is_checked(chunk))
        continue;
      return findings_.warn(
          FindingKind::reduction_order, line_of(chunk),
          fmt::format("ranks {} and {} reduce output[{}] in different orders, so their "
                      "floating-point results can differ",
                      other.rank, rank, index),
          "reduce each chunk on one rank and pass it on, or use one order everywhere");
    }
  }
}

void OutputChecker::warn_of_overwritten_input(int step) {
  findings_.warn(FindingKind::overwrites_input, line_of_step(step),
                 describe_step(step) + " overwrites the input of an out-of-place call",
                 "write to the output or to scratch; callers expect to keep their input");
}

int OutputChecker::line_of(OutputChunk chunk) const {
  const int writer = last_writer(chunk);
  return writer == none ? line_of_rank(chunk.rank) : line_of_step(writer);
}

}  // namespace tutti
