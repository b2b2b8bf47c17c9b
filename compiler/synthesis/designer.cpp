#include <tutti/compiler/synthesis/designer.h>
#include <tutti/compiler/synthesis/match_in_time.h>
#include <tutti/compiler/synthesis/pack_trees.h>
#include <tutti/compiler/synthesis/prices.h>
#include <tutti/compiler/synthesis/shortest_paths.h>
#include <tutti/dsl/limits.h>

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <utility>

namespace tutti::synthesis {
namespace {

/// The peak load for each chunk of a part. Less is faster.
double strain(const Design& design, const Fabric& fabric) {
  Loads loads(fabric);
  design.for_each_transfer([&](int from, int to) { loads.add(from, to); });
  return loads.peak() / design.chunks;
}

/// An alltoall has a transfer for each hop between each two ranks.
void require_few_hops(const Fabric& fabric) {
  std::int64_t hops = 0;
  for (int root = 0; root < fabric.ranks(); ++root) {
    std::vector<int> depths(fabric.ranks());
    for (const Edge& edge : cheapest_paths(fabric, root, [](const auto&) { return 1.0; }).edges)
      hops += depths[edge.to] = depths[edge.from] + 1;
  }
  if (hops > limits::synthesized_hops)
    throw UsageError(fmt::format("this alltoall takes {} hops, past the limit of {} for synthesis",
                                 hops, limits::synthesized_hops));
}

/// Bandwidths that are this close leave the choice to other things.
constexpr double nearly = 1.02;

}  // namespace

Designer::Designer(const Fabric& fabric, CollectiveKind kind, int root, const Restraint& restraint)
    : kind_(kind),
      restraint_(restraint),
      fabric_(restraint.peers < fabric.ranks() ? fabric.thinned(restraint.peers) : fabric),
      roots_(has_root(kind) ? std::vector{root} : fabric.all_ranks()) {
  if (kind == CollectiveKind::alltoall) {
    require_few_hops(fabric_);
    large_.push_back(priced_paths());
    return;
  }
  if (kind != CollectiveKind::allgather && kind != CollectiveKind::broadcast)
    phases_.push_back({&Design::up, fabric_.reversed()});
  if (kind != CollectiveKind::reducescatter && kind != CollectiveKind::reduce)
    phases_.push_back({&Design::down, fabric_});
  if (fabric.ranks() == 1) {
    large_.push_back(design("no links", [&](const Phase&) { return seedlings(roots_, 1); }));
    return;
  }

  large_.push_back(packed_trees());
  if (kind != CollectiveKind::allreduce) return;
  if (Design spanning = spanning_trees(); !spanning.up.empty())
    large_.push_back(std::move(spanning));
  const auto cost = [&](const Design& one) { return strain(one, fabric_); };
  std::ranges::stable_sort(large_, {}, cost);
  if (cost(large_.back()) > cost(large_.front()) * nearly) large_.pop_back();
}

std::vector<Design> Designer::for_size(std::int64_t bytes) const {
  const int ranks = fabric_.ranks();
  if (ranks == 1) return {};
  if (kind_ == CollectiveKind::alltoall)
    return {{.method = "shortest paths", .down = route_by_latency(fabric_)}};

  const auto shortest = [](const std::vector<int>& roots) {
    return [roots](const Phase& phase) { return shortest_paths(phase.fabric, roots); };
  };
  std::vector<Design> designs{design("shortest paths", shortest(roots_))};
  if (kind_ == CollectiveKind::allreduce) {
    designs.push_back(design("one tree", shortest({find_centre(fabric_)})));
    designs.push_back({.method = "one shot", .down = designs[0].down});
  }
  const std::vector<int> choices = chunk_choices(16 * std::ssize(roots_) * ranks);
  for (const int each : has_root(kind_) ? std::vector{1, 8, 64} : std::vector{1, 4})
    if (each <= choices.back())
      designs.push_back(design("greedy matching", [&](const Phase& phase) {
        const double chunk_bytes = static_cast<double>(bytes) / length(roots_) / each;
        return match_in_time(phase.fabric, phase.plan, each, chunk_bytes);
      }));
  return designs;
}

/// The numbers of chunks for each root that keep a schedule to a size that compiles in a second.
std::vector<int> Designer::chunk_choices(std::int64_t transfers_a_chunk) const {
  const std::int64_t affordable = std::clamp<std::int64_t>((1 << 19) / transfers_a_chunk, 1, 1024);
  std::vector<int> choices;
  const int parts = kind_ == CollectiveKind::allreduce ? fabric_.ranks() : 1;
  const int most = std::max(restraint_.chunks / parts, 1);
  for (int each = 1; each <= std::min<std::int64_t>(affordable, most);
       each += restraint_.powers_of_two ? each : 1)
    choices.push_back(each);
  return choices;
}

Design Designer::design(std::string method, const std::function<Forest(const Phase&)>& grow) const {
  Design result{.method = std::move(method)};
  for (const Phase& phase : phases_) result.chunks = length(result.*phase.forest = grow(phase));
  if (kind_ == CollectiveKind::allgather || kind_ == CollectiveKind::reducescatter)
    result.chunks /= fabric_.ranks();
  return result;
}

Design Designer::packed_trees() {
  // Switches bring a pair for every two ranks, and with them more blocks than many trees are worth.
  const bool has_switches = fabric_.vertices() > fabric_.ranks();
  const std::int64_t transfers = std::ssize(roots_) * fabric_.ranks() * (has_switches ? 8 : 1);
  constexpr std::int64_t room_for_four = 1 << 17;
  const std::vector<int> choices = chunk_choices(std::min(transfers, room_for_four));
  int common = 1;
  int largest = 1;
  for (Phase& phase : phases_) {
    phase.plan = apportion(phase.fabric, roots_, choices);
    common = std::lcm(common, phase.plan.demand.each);
    largest = std::max(largest, phase.plan.demand.each);
  }
  // The two phases of an allreduce must cut their chunks alike.
  const int each = common <= choices.back() ? common : largest;
  for (Phase& phase : phases_)
    if (phase.plan.demand.each != each) phase.plan = apportion(phase.fabric, roots_, {&each, 1});
  return design("packed trees",
                [](const Phase& phase) { return pack_trees(phase.fabric, phase.plan); });
}

Design Designer::spanning_trees() const {
  return cheapest(std::array{1, 4, 16, 32, 64}, [&](int trees) {
    const Forest forest = span_by_prices(fabric_, trees);
    return Design{.method = "spanning trees", .chunks = trees, .up = forest, .down = forest};
  });
}

Design Designer::priced_paths() const {
  std::vector<int> choices = chunk_choices(std::int64_t{32} * fabric_.ranks() * fabric_.ranks());
  std::erase_if(choices, [](unsigned each) { return each > 16 || !std::has_single_bit(each); });
  return cheapest(choices, [&](int each) {
    return Design{.method = "priced paths", .chunks = each, .down = route_by_prices(fabric_, each)};
  });
}

/// The design with the fewest chunks that has nearly the most bandwidth.
Design Designer::cheapest(std::span<const int> choices,
                          const std::function<Design(int)>& make) const {
  Design best = make(choices[0]);
  for (const int chunks : choices.subspan(1)) {
    if (chunks > restraint_.chunks) break;
    if (Design finer = make(chunks); strain(finer, fabric_) * nearly < strain(best, fabric_))
      best = std::move(finer);
  }
  return best;
}

}  // namespace tutti::synthesis
