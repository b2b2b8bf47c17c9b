#include <tutti/dsl/limits.h>
#include <tutti/dsl/mismatch.h>

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

namespace tutti {
namespace {

/// Returns how many times `contributions` contains the chunk of `input`.
int count_contribution(const Contributions& contributions, const Contribution& input) {
  const auto found = std::ranges::lower_bound(
      contributions, Contribution{.index = input.index, .rank = input.rank, .times = 0});
  const bool present =
      found != contributions.end() && found->index == input.index && found->rank == input.rank;
  return present ? found->times : 0;
}

}  // namespace

WrongChunks find_wrong_chunks(const Collective& collective, const SymbolicOutputs& outputs,
                              std::int64_t max_count) {
  const ValueTable& values = outputs.values;
  // Many ranks end with the same sum. Cache the comparison, because flattening that sum once per
  // rank would take quadratic time.
  struct Comparison {
    Sources sources;
    bool matches = false;
  };
  std::unordered_map<Value, Comparison> cache;
  const auto holds = [&](Value value, const Sources& sources) {
    if (value == Value::undefined) return false;
    if (sources.size() == 1 && values.is_range(value, sources[0])) return true;
    // Different hashes prove a mismatch. Equal hashes still need the exact comparison.
    if (values.content_hash(value) != values.content_hash(sources)) return false;
    Comparison& comparison = cache[value];
    if (comparison.sources != sources)
      comparison = {.sources = sources, .matches = values.flatten(value) == expand(sources)};
    return comparison.matches;
  };

  WrongChunks wrong;
  for (int rank = 0; rank < collective.ranks(); ++rank) {
    if (!collective.has_output(rank)) continue;
    for (int index = 0; index < collective.output_chunks(rank); ++index) {
      // An output with no sources is always correct: the runtime fills it with the identity.
      const auto sources = collective.sources(rank, index);
      if (!sources || sources->empty() || holds(outputs.at(rank, index), *sources)) continue;
      if (wrong.count < limits::faults_shown) wrong.first.push_back({.rank = rank, .index = index});
      if (++wrong.count == max_count) return wrong;
    }
  }
  return wrong;
}

Mismatch explain_mismatch(const Collective& collective, const ValueTable& values, OutputChunk chunk,
                          Value actual) {
  const Contributions expected =
      expand(collective.sources(chunk.rank, chunk.index).value_or(Sources{}));
  const std::string requirement = fmt::format("rank {} output[{}] must hold {}", chunk.rank,
                                              chunk.index, describe_sum(expected));
  if (actual == Value::undefined)
    return {.message = requirement + ", but nothing writes it", .help = "send it there"};

  const Contributions found = values.flatten(actual);
  Contributions missing;
  Contributions doubled;
  Contributions unexpected;
  for (const Contribution& input : expected)
    if (count_contribution(found, input) < input.times) missing.push_back(input);
  for (Contribution input : found) {
    const int allowed = count_contribution(expected, input);
    if (input.times <= allowed) continue;
    input.times = allowed + 1;
    (allowed == 0 ? unexpected : doubled).push_back(input);
  }

  std::vector<std::string> faults;
  if (!missing.empty()) faults.push_back("missing: " + to_string(missing));
  if (!doubled.empty()) faults.push_back("doubled: " + to_string(doubled));
  if (!unexpected.empty()) faults.push_back("unexpected: " + to_string(unexpected));
  Mismatch mismatch{.message = fmt::format("{}; {}", requirement, fmt::join(faults, "; "))};
  if (!missing.empty()) mismatch.first_missing = missing[0];
  if (!doubled.empty()) {
    mismatch.faulty_reduction = values.origin_of(actual, doubled[0]);
    mismatch.reduction_note =
        fmt::format("this reduction adds {} again", to_string({doubled.data(), 1}));
    mismatch.help = "reduce each contribution once; to replace a partial sum, send instead";
  } else if (!unexpected.empty()) {
    mismatch.faulty_reduction = values.origin_of(actual, unexpected[0]);
    mismatch.reduction_note =
        fmt::format("this reduction brings in {}", to_string({unexpected.data(), 1}));
    mismatch.help = "check the rank and the index of what is sent there";
  } else {
    mismatch.faulty_reduction = values.origin(actual);
    mismatch.reduction_note = "this is its last reduction, which leaves " + describe_sum(found);
    mismatch.help = "reduce what is missing into it, before it is passed on";
  }
  return mismatch;
}

}  // namespace tutti
