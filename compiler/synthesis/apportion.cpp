#include <tutti/compiler/synthesis/apportion.h>
#include <tutti/compiler/synthesis/remove_switches.h>
#include <tutti/compiler/synthesis/share_links.h>
#include <tutti/topologies/bounds.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace tutti::synthesis {
namespace {

/// Beyond this, two rates differ by more than their rounding.
constexpr double tolerance = 1 + 1e-9;

/// What each root could send if trees could be cut without end, and switches could copy.
double ideal_rate(const Fabric& fabric, const std::vector<int>& roots) {
  const Topology used({.ranks = fabric.ranks(),
                       .switches = std::vector<std::string>(fabric.vertices() - fabric.ranks()),
                       .links = fabric.links()});
  const auto bound = roots.size() == 1 ? broadcast_bound(used, roots[0]) : allgather_bound(used);
  return bound.value_or(Bound()).algbw / length(roots);
}

double whole_trees(const Link& link, double load) {
  return std::floor(link.bandwidth * load * tolerance);
}

Rooms rooms_at(const Fabric& fabric, const Demand& demand, double load) {
  // No pair needs room for more than every tree.
  const double plenty = 1.0 * demand.trees() * length(fabric.pairs());
  Rooms rooms;
  for (const Link& link : fabric.links())
    rooms.push_back(std::llround(std::min(whole_trees(link, load), plenty)));
  return rooms;
}

/// The least load, from `load` up, at which the links out of a cut carry the trees that start in
/// it.
double widen(const Fabric& fabric, const Demand& demand, const std::vector<bool>& inside,
             double load) {
  std::vector<Link> cut = fabric.links();
  std::erase_if(cut, [&](const Link& link) { return !inside[link.from] || inside[link.to]; });
  double needed = 0;
  for (const int root : demand.roots) needed += inside[root] ? demand.each : 0;
  for (;;) {
    double room = 0;
    double next = std::numeric_limits<double>::infinity();
    for (const Link& link : cut) {
      room += whole_trees(link, load);
      next = std::min(next, (whole_trees(link, load) + 1) / link.bandwidth);
    }
    if (room >= needed) return load;
    load = next;
  }
}

/// With no rooms yet: the least load at which no cut of the links is too narrow.
Apportionment tightest(const Fabric& fabric, Demand demand, double ideal) {
  double load = demand.each / ideal;
  while (const auto cut = find_narrow_cut(fabric, demand, rooms_at(fabric, demand, load), {}))
    load = widen(fabric, demand, *cut, load);
  return {.demand = std::move(demand), .load = load};
}

bool find_rooms(const Fabric& fabric, Apportionment& plan, int attempts) {
  for (int attempt = 0; attempt < attempts; ++attempt)
    if (auto rooms = remove_switches(fabric, plan.demand, rooms_at(fabric, plan.demand, plan.load),
                                     attempt)) {
      plan.rooms = *std::move(rooms);
      return true;
    }
  return false;
}

/// Raises the load until the switches can be removed. With plenty of room, an even share is enough.
Apportionment loosen(const Fabric& fabric, Apportionment plan, int attempts) {
  double too_low = plan.load;
  for (double step = 1.0 / 64; !find_rooms(fabric, plan, attempts); step *= 2)
    too_low = std::exchange(plan.load, plan.load * (1 + step));
  while (plan.load > too_low * 1.002) {
    Apportionment trial{.demand = plan.demand, .load = (too_low + plan.load) / 2};
    if (find_rooms(fabric, trial, attempts))
      plan = std::move(trial);
    else
      too_low = trial.load;
  }
  return plan;
}

/// Where the ideal is out of reach, more trees must pay for their steps.
double merit(const Apportionment& plan) {
  return plan.rate() * (1 - 0.001 * std::log2(plan.demand.each));
}

Apportionment approach(double ideal, const Fabric& fabric, const std::vector<int>& roots,
                       std::span<const int> choices) {
  const int attempts = std::clamp(2048 / length(fabric.pairs()), 1, 4);
  constexpr int max_failures = 3;
  int failures = 0;
  std::vector<Apportionment> plans;
  for (const int each : choices) {
    Apportionment& plan = plans.emplace_back(tightest(fabric, {roots, each}, ideal));
    if (plan.rate() * tolerance < ideal) continue;
    if (find_rooms(fabric, plan, attempts)) return std::move(plan);
    if (++failures == max_failures) break;
  }

  std::ranges::stable_sort(plans, std::greater(), merit);
  Apportionment best = loosen(fabric, plans[0], attempts);
  const auto consider = [&](const Apportionment& plan) {
    if (merit(plan) <= merit(best)) return;
    if (Apportionment other = loosen(fabric, plan, attempts); merit(other) > merit(best))
      best = std::move(other);
  };
  for (const Apportionment& plan : std::span(plans).first(std::min(length(plans), attempts)))
    if (&plan != plans.data()) consider(plan);
  // Where it is the switches that cost, finer shares help.
  constexpr int fine = 32;
  if (const auto finer = std::ranges::upper_bound(choices, fine); finer != choices.begin())
    consider(tightest(fabric, {roots, *std::prev(finer)}, ideal));
  return best;
}

}  // namespace

Apportionment apportion(const Fabric& fabric, const std::vector<int>& roots,
                        std::span<const int> choices) {
  const double ideal = ideal_rate(fabric, roots);
  Apportionment even = approach(ideal, fabric, roots, choices);
  if (even.rate() * tolerance >= ideal || fabric.vertices() == fabric.ranks()) return even;

  // Dealing links out evenly suits regular machines, but elsewhere it wastes them on poor routes.
  const std::optional<Shares> shares = share_links(fabric, roots);
  if (!shares || even.rate() * tolerance >= shares->rate) return even;
  const Apportionment solved =
      approach(shares->rate, fabric.unshared(shares->bandwidths), roots, choices);
  return solved.rate() > even.rate() * tolerance ? solved : even;
}

}  // namespace tutti::synthesis
