#include <tutti/dsl/limits.h>
#include <tutti/dsl/mismatch.h>

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

namespace tutti {
namespace {

int times_in(const Contributions& contributions, const Contribution& input) {
  const auto found = std::ranges::lower_bound(
      contributions, Contribution{.index = input.index, .rank = input.rank, .times = 0});
  const bool present =
      found != contributions.end() && found->index == input.index && found->rank == input.rank;
  return present ? found->times : 0;
}

}  // namespace

WrongChunks find_wrong_chunks(const Collective& collective, const Values& values,
                              const Outputs& outputs, std::int64_t enough) {
  // Many ranks end with the same sum, and flattening it for each would be quadratic.
  struct Verdict {
    Sources sources;
    bool right = false;
  };
  std::unordered_map<Value, Verdict> verdicts;
  const auto holds = [&](Value value, const Sources& sources) {
    if (sources.size() == 1 && sources[0].ranks == 1)
      return value == values.input(sources[0].rank, sources[0].index);
    // The hash only ever says no.
    if (value == Value::undefined || values.content_hash(value) != values.content_hash(sources))
      return false;
    Verdict& verdict = verdicts[value];
    if (verdict.sources != sources)
      verdict = {.sources = sources, .right = values.flatten(value) == expand(sources)};
    return verdict.right;
  };

  WrongChunks wrong;
  for (int rank = 0; rank < collective.ranks(); ++rank) {
    if (!collective.has_output(rank)) continue;
    for (int index = 0; index < collective.output_chunks(rank); ++index) {
      // The runtime fills in the identity, whatever the steps left there.
      const auto sources = collective.sources(rank, index);
      if (!sources || sources->empty() || holds(outputs(rank, index), *sources)) continue;
      if (wrong.count < limits::faults_shown) wrong.first.push_back({.rank = rank, .index = index});
      if (++wrong.count == enough) return wrong;
    }
  }
  return wrong;
}

Mismatch explain(const Collective& collective, const Values& values, OutputChunk chunk,
                 Value held) {
  const Contributions wanted =
      expand(collective.sources(chunk.rank, chunk.index).value_or(Sources{}));
  const std::string demand =
      fmt::format("rank {} output[{}] must hold {}", chunk.rank, chunk.index, describe_sum(wanted));
  if (held == Value::undefined)
    return {.message = demand + ", but nothing writes it", .help = "send it there"};

  const Contributions found = values.flatten(held);
  Contributions missing;
  Contributions doubled;
  Contributions foreign;
  for (const Contribution& input : wanted)
    if (times_in(found, input) < input.times) missing.push_back(input);
  for (Contribution input : found) {
    const int allowed = times_in(wanted, input);
    if (input.times <= allowed) continue;
    input.times = allowed + 1;
    (allowed == 0 ? foreign : doubled).push_back(input);
  }

  std::vector<std::string> faults;
  if (!missing.empty()) faults.push_back("missing: " + to_string(missing));
  if (!doubled.empty()) faults.push_back("doubled: " + to_string(doubled));
  if (!foreign.empty()) faults.push_back("foreign: " + to_string(foreign));
  Mismatch mismatch{.message = fmt::format("{}; {}", demand, fmt::join(faults, "; "))};
  if (!doubled.empty()) {
    mismatch.culprit = values.origin_of(held, doubled[0]);
    mismatch.deed = fmt::format("this reduction adds {} again", to_string({doubled.data(), 1}));
    mismatch.help = "reduce each contribution once; to replace a partial sum, send instead";
  } else if (!foreign.empty()) {
    mismatch.culprit = values.origin_of(held, foreign[0]);
    mismatch.deed = fmt::format("this reduction brings in {}", to_string({foreign.data(), 1}));
    mismatch.help = "check the rank and the index of what is sent there";
  } else {
    mismatch.culprit = values.origin(held);
    mismatch.deed = "this is its last reduction, which leaves " + describe_sum(found);
    mismatch.help = "reduce what is missing into it, before it is passed on";
  }
  return mismatch;
}

}  // namespace tutti
