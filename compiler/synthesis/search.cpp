#include <tutti/compiler/schedule/targets.h>
#include <tutti/compiler/synthesis/search.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>
#include <utility>

namespace tutti::synthesis {
namespace {

/// No design is sliced into more, and no climb compiles more than four times as many.
constexpr std::int64_t max_sliced_transfers = 1 << 16;

/// With fewer steps, and then with fewer blocks. Nothing once it is the smallest.
std::optional<Dealing> smaller(Dealing dealing, const Burden& burden) {
  if (dealing.slices > 1) {
    dealing.slices /= 2;
    dealing.channel_load = std::max(dealing.channel_load / 2, 1);
  } else if (dealing.channel_load < burden.max_transfers) {
    dealing.channel_load *= 2;
  } else if (std::exchange(dealing.merges, true)) {
    return std::nullopt;
  }
  return dealing;
}

/// The longest chain of transfers. Sends from one rank go side by side, but reductions take turns.
int height(const Forest& forest, int ranks, bool reduces) {
  int most = 0;
  std::vector<int> depths(ranks);
  for (const Tree& tree : forest) {
    depths[tree.root] = 0;
    for (const Edge& edge : tree.edges) {
      most = std::max(most, depths[edge.to] = depths[edge.from] + 1);
      depths[edge.from] += reduces ? 1 : 0;
    }
  }
  return most;
}

/// The likeliest gains first.
std::vector<Dealing> neighbours(const Dealing& dealing) {
  const auto [slices, load, merges] = dealing;
  const int half = (load + 1) / 2;
  return {{slices, half, merges},     {2 * slices, 2 * load, merges}, {2 * slices, load, merges},
          {slices / 2, half, merges}, {slices, 2 * load, merges},     {slices, load, !merges},
          {slices / 2, load, merges}, {4 * slices, 4 * load, merges}, {4 * slices, load, merges}};
}

}  // namespace

Burden::Burden(const Design& design, const Fabric& fabric)
    : depth(height(design.up, fabric.ranks(), /*reduces=*/true) +
            height(design.down, fabric.ranks(), /*reduces=*/false)) {
  std::vector<int> by_pair(fabric.pairs().size());
  design.for_each_transfer([&](int from, int to) { ++by_pair[fabric.pair(from, to)]; });

  std::vector<int> by_rank(fabric.ranks());
  std::vector<int> receivers(fabric.ranks());
  std::vector<int> senders(fabric.ranks());
  std::vector<double> strains(fabric.links().size());
  for (int number = 0; number < length(by_pair); ++number) {
    const int chunks = by_pair[number];
    if (chunks == 0) continue;
    const Fabric::Pair& pair = fabric.pairs()[number];
    transfers += chunks;
    max_transfers =
        std::max({max_transfers, by_rank[pair.from] += chunks, by_rank[pair.to] += chunks});
    max_peers = std::max({max_peers, ++receivers[pair.from], ++senders[pair.to]});
    for (const int link : pair.links)
      peak = std::max(peak,
                      strains[link] += chunks / usable_bandwidth(fabric.links()[link], pair.kind));
  }
}

void Search::enter(const Design& design, Protocol protocol) {
  Entry entry{&design, Burden(design, fabric_), protocol};
  if (link_time(entry) >= best_cost_) return;
  for (std::optional<Dealing> dealing = guess_dealing(entry); dealing && entry.score.cost == unfit;
       dealing = smaller(*dealing, entry.burden))
    entry.score = evaluate(entry, entry.dealing = *dealing);
  if (entry.score.cost != unfit) entries_.push_back(entry);
}

bool Search::fits(const Design& design) {
  const Entry entry{&design, Burden(design, fabric_),
                    goal_.options.protocol.value_or(Protocol::simple)};
  return evaluate(entry, {}).cost != unfit || evaluate(entry, {.merges = true}).cost != unfit;
}

void Search::refine(double slack) {
  constexpr int entries = 3;
  std::ranges::stable_sort(entries_, {}, [](const Entry& entry) { return entry.score.cost; });
  for (Entry& entry : std::span(entries_).first(std::min(entries, length(entries_))))
    if (entry.score.cost < 1.5 * best_cost_) climb(entry, slack);
}

Candidate Search::winner() && {
  if (!best_) std::rethrow_exception(refusal_);
  return *std::move(best_);
}

double Search::chunk_bytes(const Design& design) const {
  const Parts parts = standard_parts(goal_.kind, fabric_.ranks());
  return static_cast<double>(bytes_) / std::max(parts.input, parts.output) / design.chunks;
}

double Search::link_time(const Entry& entry) const {
  const ProtocolCosts costs = costs_of(entry.protocol);
  return costs.launch + microseconds(chunk_bytes(*entry.design) * entry.burden.peak, costs.payload);
}

/// A block both sends and receives, and often waits, so a link is kept full by about four times the
/// blocks that could carry it. And a pipeline is full once each has three transfers for each hop.
Dealing Search::guess_dealing(const Entry& entry) const {
  constexpr double headroom = 4;
  constexpr double min_slice_bytes = 64 << 10;
  const Burden& burden = entry.burden;
  const double transfers_a_channel = std::clamp(3 * burden.depth, 8, 64);
  const int instances = std::max(goal_.options.instances.value_or(1), 1);
  // The chunks that one channel should move while the busiest link moves its own.
  const double share =
      burden.peak * goal_.model().block_bandwidth_on(topology_) / headroom * instances;
  const double affordable =
      std::min(chunk_bytes(*entry.design) / min_slice_bytes,
               1.0 * max_sliced_transfers / static_cast<double>(burden.transfers + 1));
  const double wanted =
      std::min(transfers_a_channel / std::max(share, 1e-3), affordable / instances);
  const auto slices =
      static_cast<int>(std::bit_floor(static_cast<unsigned>(std::max(wanted, 1.0))));

  const double crowded = 1.0 * burden.max_transfers * slices * instances / resident_blocks;
  const double load =
      std::max({std::min(share * slices, std::max(transfers_a_channel, 16.0)), crowded, 1.0});
  return {.slices = slices, .channel_load = static_cast<int>(std::lround(load))};
}

Search::Score Search::evaluate(const Entry& entry, const Dealing& dealing) {
  Recipe recipe{.method = entry.design->method, .options = goal_.options};
  recipe.options.protocol = entry.protocol;
  try {
    const CollectiveConfig config{
        .ranks = fabric_.ranks(), .in_place = goal_.in_place, .root = goal_.root};
    recipe.program =
        std::make_shared<const Program>(write_program(goal_.kind, config, *entry.design, dealing));
    Candidate candidate(std::move(recipe), topology_, goal_);
    const double steps = length(candidate.verified.step_graph().nodes) + 1;
    const int blocks = candidate.max_blocks();
    const double time = candidate.simulator.time(bytes_);
    const double cost = time * (1 + 0.0003 * blocks + 0.005 * std::log2(steps) +
                                (blocks > resident_blocks ? 0.05 : 0));
    if (cost < best_cost_) {
      best_cost_ = cost;
      best_ = std::move(candidate);
    }
    return {time, cost};
  } catch (const ProgramError&) {
    refusal_ = std::current_exception();
    return {};
  }
}

void Search::climb(Entry& entry, double slack) {
  const std::int64_t transfers = entry.burden.transfers * goal_.options.instances.value_or(1);
  constexpr int compilations = 12;
  // A small design compiles in no time, so it may climb further.
  std::int64_t work_left = std::clamp(transfers * entry.dealing.slices * compilations,
                                      max_sliced_transfers / 2, 4 * max_sliced_transfers);
  std::set<Dealing> tried{entry.dealing};
  const auto improves = [&](const Dealing& dealing) {
    const std::int64_t work = transfers * dealing.slices;
    if (work == 0 || work > std::min(work_left, 2 * max_sliced_transfers) ||
        !tried.insert(dealing).second)
      return false;
    work_left -= work;
    const Score score = evaluate(entry, dealing);
    if (score.cost >= entry.score.cost) return false;
    entry.dealing = dealing;
    entry.score = score;
    return true;
  };
  while (entry.score.time > slack * link_time(entry) &&
         std::ranges::any_of(neighbours(entry.dealing), improves)) {
  }
}

}  // namespace tutti::synthesis
