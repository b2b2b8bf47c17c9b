#include <tutti/compiler/verify/claim.h>
#include <tutti/compiler/verify/proportion.h>
#include <tutti/compiler/verify/races.h>
#include <tutti/compiler/verify/recognize.h>
#include <tutti/dsl/limits.h>

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace tutti {
namespace {

/// The rank whose input comes out on the most ranks.
int outward_root(const Collective& collective, const Outcome& outcome) {
  std::vector<int> votes(collective.ranks());
  for (int rank = 0; rank < collective.ranks(); ++rank) {
    const Value value = outcome.output(rank, 0);
    if (value != Value::undefined && !outcome.values().origin(value))
      ++votes[outcome.values().flatten(value)[0].rank];
  }
  return static_cast<int>(std::ranges::max_element(votes) - votes.begin());
}

/// The rank with the most chunks that are right for a root.
int inward_root(const Collective& collective, const Outcome& outcome) {
  const Values& values = outcome.values();
  std::vector<int> votes(collective.ranks());
  for (int index = 0; index < collective.output_chunks(0); ++index) {
    const std::uint64_t wanted = values.content_hash(
        collective.sources(collective.config().root, index).value_or(Sources{}));
    for (int rank = 0; rank < collective.ranks(); ++rank)
      if (const Value held = outcome.output(rank, index); held != Value::undefined)
        votes[rank] += values.content_hash(held) == wanted ? 1 : 0;
  }
  return static_cast<int>(std::ranges::max_element(votes) - votes.begin());
}

/// What each output chunk holds, rank after rank.
std::vector<Contributions> flatten_outputs(const Collective& sizes, const Outcome& outcome,
                                           const std::string& file) {
  constexpr int max_repeats = 1024;
  std::vector<Contributions> outputs;
  std::int64_t total = 0;
  for (int rank = 0; rank < sizes.ranks(); ++rank)
    for (int index = 0; index < sizes.output_chunks(rank); ++index) {
      outputs.push_back(outcome.values().flatten(outcome.output(rank, index)));
      for (const Contribution& input : outputs.back())
        if (total += input.times; input.times > max_repeats || total > limits::step_chunks)
          throw ProgramError(Diagnostic{
              .place = FileLocation(file),
              .message = fmt::format("with no specification, a schedule runs only if its outputs "
                                     "hold at most {} contributions, and none more than {} times",
                                     limits::step_chunks, max_repeats)});
    }
  return outputs;
}

/// Whether chunk k of every output part comes from chunk k of the same input parts.
bool falls_into_parts(const std::vector<Contributions>& outputs, int chunks) {
  for (int at = 0; at < length(outputs); ++at) {
    const int k = at % chunks;
    const auto follows = [&](const Contribution& first, const Contribution& input) {
      return first.index % chunks == 0 &&
             input == Contribution{first.index + k, first.rank, first.times};
    };
    if (!std::ranges::equal(outputs[at - k], outputs[at], follows)) return false;
  }
  return true;
}

}  // namespace

Collective with_best_root(const Collective& collective, const Outcome& outcome) {
  CollectiveConfig config = collective.config();
  if (has_root(collective.kind()))
    config.root = spreads_from_root(collective.kind()) ? outward_root(collective, outcome)
                                                       : inward_root(collective, outcome);
  return collective.with_config(config);
}

std::optional<Collective> recognize(const Schedule& schedule, const StepGraph& step_graph,
                                    std::span<const int> order, bool in_place) {
  for (int kind = 0; kind < static_cast<int>(CollectiveKind::custom); ++kind) {
    Findings ignored("");
    const auto claim = find_claim(schedule, {.kind = static_cast<CollectiveKind>(kind), .root = 0},
                                  in_place, ignored);
    if (!claim) continue;
    const auto cells = ChunkNumbering::build(step_graph, claim->collective);
    if (!cells || find_disproportion(schedule, claim->collective)) continue;
    const Outcome outcome(step_graph, *cells, claim->collective, order);
    Collective candidate = with_best_root(claim->collective, outcome);
    if (outcome.blind_reads().empty() &&
        find_wrong_chunks(candidate, outcome.values(), outcome.outputs(), 1).count == 0 &&
        !find_race(step_graph, *cells, order, SendSignals::when_finished))
      return candidate;
  }
  return std::nullopt;
}

Collective describe_outcome(const Collective& sizes, const Outcome& outcome,
                            const std::string& file) {
  const std::vector<Contributions> outputs = flatten_outputs(sizes, outcome, file);
  const int common = std::gcd(sizes.input_chunks(0), sizes.output_chunks(0));
  int chunks = common;
  while (common % chunks != 0 || !falls_into_parts(outputs, chunks)) --chunks;

  const Parts parts{.input = sizes.input_chunks(0) / chunks,
                    .output = sizes.output_chunks(0) / chunks};
  Collective collective(sizes.name(),
                        {.ranks = sizes.ranks(), .chunks = chunks, .in_place = sizes.in_place()},
                        parts);
  for (int part = 0; part < sizes.ranks() * parts.output; ++part) {
    Sources sources;
    for (const Contribution& input : outputs[std::size_t{1} * part * chunks])
      sources.insert(sources.end(), input.times,
                     {.rank = input.rank, .index = input.index / chunks});
    if (!sources.empty())
      collective.expect(part / parts.output, part % parts.output, std::move(sources));
  }
  return collective;
}

}  // namespace tutti
