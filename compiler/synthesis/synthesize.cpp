#include <tutti/compiler/schedule/targets.h>
#include <tutti/compiler/synthesis/algorithm_generator.h>
#include <tutti/compiler/synthesis/schedule_search.h>
#include <tutti/compiler/synthesis/synthesize.h>

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tutti {
namespace {

Goal checked_goal(const Goal& goal, const Topology& topology) {
  if (!can_synthesize(goal.kind))
    throw UsageError(
        fmt::format("there is no synthesis for {}", name(goal.kind)),
        "synthesis supports allgather, reducescatter, allreduce, broadcast, reduce and alltoall");
  goal.check(topology);
  return goal;
}

/// Lowers one limit, after `algorithm` did not fit the target. It lowers the limit on chunks if
/// there is more than one chunk and the target has a thread block for each peer of each instance.
/// Otherwise it lowers the limit on peers, and returns false if that reaches 0.
bool tighten_limits(synthesis::AlgorithmLimits& limits, const synthesis::TreeAlgorithm& algorithm,
                    const synthesis::LoadStats& stats, const Goal& goal) {
  const TargetRules& rules = rules_of(goal.target());
  const int instances = goal.options.instances.value_or(1);
  const int chunks = std::min(limits.chunks, algorithm.chunks);
  if (stats.max_peers * instances <= std::min(rules.max_blocks, resident_blocks) && chunks > 1) {
    // At best, half of a rank's transfers fuse with the other half.
    const double fraction_that_fits =
        2.0 * rules.max_elements / instances / std::max(stats.max_transfers, 1);
    limits.chunks = std::max(static_cast<int>(chunks * std::min(fraction_that_fits, 0.8)), 1);
    return true;
  }
  const int peers = std::min(limits.peers, stats.max_peers);
  limits.peers = peers - std::max(peers / 8, 1);
  return limits.peers > 0;
}

/// Tightens the limits until the best large-message algorithm fits the target, and returns that
/// generator. If none fits, returns the last one tried. The target `tutti` is assumed to fit, and
/// keeps the given limits.
synthesis::AlgorithmGenerator generator_that_fits(const Topology& topology,
                                                  const synthesis::RankGraph& graph,
                                                  const Goal& goal,
                                                  synthesis::AlgorithmLimits limits) {
  for (;;) {
    synthesis::AlgorithmGenerator generator(graph, goal.kind, goal.root, limits);
    if (goal.target() == Target::tutti) return generator;
    synthesis::ScheduleSearch trial(topology, graph, goal, 0);
    const synthesis::TreeAlgorithm& algorithm = generator.for_large_messages().front();
    if (trial.fits(algorithm) ||
        !tighten_limits(limits, algorithm, synthesis::LoadStats(algorithm, graph), goal))
      return generator;
  }
}

/// Returns a second generator with fewer peers, if the best algorithm of `dense` has reductions and
/// a rank with very many peers. Reductions into one chunk run one after another. Pipelining
/// sub-chunks would overlap them, but with that many peers it would take too many steps. Fewer
/// peers can then be faster, although some links stay idle.
std::optional<synthesis::AlgorithmGenerator> sparser_generator(
    const synthesis::AlgorithmGenerator& dense, const synthesis::RankGraph& graph, const Goal& goal,
    synthesis::AlgorithmLimits limits) {
  constexpr int many_peers = 48;
  const synthesis::TreeAlgorithm& algorithm = dense.for_large_messages().front();
  if (algorithm.reduce_trees.empty() ||
      synthesis::LoadStats(algorithm, graph).max_peers <= many_peers)
    return std::nullopt;
  limits.peers = 16;
  return synthesis::AlgorithmGenerator(graph, goal.kind, goal.root, limits);
}

}  // namespace

struct Synthesizer::State {
  const Topology& topology;
  Goal goal;
  synthesis::AlgorithmLimits limits;
  synthesis::RankGraph graph{topology};
  synthesis::AlgorithmGenerator generator = generator_that_fits(topology, graph, goal, limits);
  std::optional<synthesis::AlgorithmGenerator> sparser =
      sparser_generator(generator, graph, goal, limits);
};

Synthesizer::Synthesizer(const Topology& topology, const Goal& goal, Chunks chunks)
    : state_(std::make_unique<const State>(
          State{topology,
                checked_goal(goal, topology),
                {.powers_of_two = chunks == Chunks::powers_of_two}})) {}

Synthesizer::~Synthesizer() = default;

Candidate Synthesizer::best_for(std::optional<std::int64_t> bytes) const {
  const auto& [topology, goal, limits, graph, generator, sparser] = *state_;
  synthesis::ScheduleSearch search(topology, graph, goal, bytes.value_or(large_message_bytes));
  std::vector protocols{goal.options.protocol.value_or(Protocol::simple)};
  if (bytes && !goal.options.protocol) {
    protocols = {Protocol::simple, Protocol::ll128, Protocol::ll};
    if (!supports_protocol(goal.target(), Protocol::ll128)) std::erase(protocols, Protocol::ll128);
    // Try the likely winner first, so that the search can skip compiling the others.
    if (*bytes < 1 << 20) std::ranges::reverse(protocols);
  }

  const std::span<const synthesis::TreeAlgorithm> large = generator.for_large_messages();
  const std::vector<synthesis::TreeAlgorithm> others =
      bytes ? generator.for_size(*bytes) : std::vector<synthesis::TreeAlgorithm>();
  for (const Protocol protocol : protocols)
    for (const std::span<const synthesis::TreeAlgorithm> algorithms :
         {bytes ? large : large.first(1), {others}})
      for (const synthesis::TreeAlgorithm& algorithm : algorithms)
        search.add_algorithm(algorithm, protocol);
  if (sparser)
    search.add_algorithm(sparser->for_large_messages().front(),
                         goal.options.protocol.value_or(Protocol::simple));
  search.refine(/*slack=*/bytes ? 1.02 : 1.08);
  return std::move(search).take_best();
}

}  // namespace tutti
