// Pósa's method. A path grows from its end while it can. When it is stuck, its end is linked to
// some earlier rank; turning round all that follows that rank keeps it a path, and gives it a new
// end.
#include <tutti/dsl/support/hash.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/support/text.h>
#include <tutti/topologies/explain.h>
#include <tutti/topologies/rings.h>
#include <tutti/topologies/routes.h>

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <utility>

namespace tutti {
namespace {

enum class Ends : bool { open, closed };

/// The first pair along `order` that has no link.
std::optional<Hop> find_break(const Topology& topology, const std::vector<int>& order, Ends ends) {
  const int hops = ends == Ends::closed && order.size() > 1 ? length(order) : length(order) - 1;
  for (int i = 0; i < hops; ++i)
    if (const Hop hop{order[i], order[(i + 1) % order.size()]}; !topology.linked(hop.from, hop.to))
      return hop;
  return std::nullopt;
}

/// It knows each rank as a stop: its index among those that were asked for.
class Search {
 public:
  Search(const Topology& topology, const std::vector<int>& ranks, Ends ends)
      : topology_(topology),
        ranks_(ranks),
        ends_(ends),
        stops_(topology.ranks(), none),
        next_stops_(ranks.size()),
        budget_(std::min<std::int64_t>(max_work, work_a_pair * length(ranks) * length(ranks))) {
    for (int stop = 0; stop < length(ranks); ++stop) stops_[ranks[stop]] = stop;
  }

  std::optional<std::vector<int>> run() && {
    if (!is_possible()) return std::nullopt;
    for (int attempt = 0; budget_ > 0; ++attempt) {
      by_node_ = attempt % 2 == 0;
      at_random_ = attempt >= 2;
      if (!walk()) continue;
      for (int& stop : path_) stop = ranks_[stop];
      return std::move(path_);
    }
    return std::nullopt;
  }

 private:
  static constexpr std::int64_t max_work = 1 << 28;
  static constexpr std::int64_t work_a_pair = 1 << 13;
  static constexpr int turns_a_stop = 32;

  /// Those that it is linked to, with the one that follows it first.
  const std::vector<int>& next_stops(int stop) {
    std::vector<int>& next = next_stops_[stop];
    if (next.empty()) {
      for (const int peer : topology_.peers(ranks_[stop]))
        if (stops_[peer] != none) next.push_back(stops_[peer]);
      std::ranges::sort(next);
      std::ranges::rotate(next, std::ranges::upper_bound(next, stop));
    }
    return next;
  }

  /// Most searches that would fail do so because the links are too few to reach every stop.
  bool is_possible() {
    std::vector<bool> seen(ranks_.size());
    std::vector<int> reached{0};
    seen[0] = true;
    for (std::size_t i = 0; i < reached.size() && reached.size() < ranks_.size(); ++i)
      for (const int stop : next_stops(reached[i]))
        if (!seen[stop]) seen[reached.emplace_back(stop)] = true;
    return reached.size() == ranks_.size();
  }

  int node_of(int stop) const { return topology_.node_of(ranks_[stop]); }
  bool linked(int from, int to) const { return topology_.linked(ranks_[from], ranks_[to]); }

  void append(int stop) {
    places_[stop] = length(path_);
    path_.push_back(stop);
    --unvisited_[node_of(stop)];
  }

  bool walk() {
    budget_ -= length(ranks_);
    path_.clear();
    places_.assign(ranks_.size(), none);
    unvisited_.assign(topology_.nodes().size(), 0);
    for (int stop = 0; stop < length(ranks_); ++stop) ++unvisited_[node_of(stop)];
    append(0);
    for (int turns = 0; turns < turns_a_stop * length(ranks_) && budget_ > 0; ++turns) {
      while (grow()) {
      }
      if (path_.size() == ranks_.size() && (ends_ == Ends::open || linked(path_.back(), 0)))
        return true;
      if (!turn()) break;
    }
    return false;
  }

  /// The first of the end's next stops that `suits`, or one of them by chance.
  template <class Suits>
  int pick(bool by_chance, Suits suits) {
    const int end = path_.back();
    const bool stays = by_node_ && unvisited_[node_of(end)] > 0;
    const std::vector<int>& next = next_stops(end);
    const std::size_t start = by_chance && !next.empty() ? mix64(draws_++) % next.size() : 0;
    for (std::size_t i = 0; i < next.size(); ++i, --budget_)
      if (const int stop = next[(start + i) % next.size()];
          (!stays || node_of(stop) == node_of(end)) && suits(stop))
        return stop;
    return none;
  }

  bool grow() {
    const int stop = pick(at_random_, [&](int next) { return places_[next] == none; });
    if (stop != none) append(stop);
    return stop != none;
  }

  bool turn() {
    const int pivot = pick(/*by_chance=*/true, [&](int stop) {
      return places_[stop] != none && places_[stop] < length(path_) - 2 && can_turn_after(stop);
    });
    if (pivot == none) return false;
    std::reverse(path_.begin() + places_[pivot] + 1, path_.end());
    for (int place = places_[pivot] + 1; place < length(path_); ++place, --budget_)
      places_[path_[place]] = place;
    return true;
  }

  bool can_turn_after(int pivot) {
    if (two_way_) return true;
    for (int place = length(path_) - 1; place > places_[pivot] + 1; --place, --budget_)
      if (!linked(path_[place], path_[place - 1])) return false;
    return linked(pivot, path_.back());
  }

  const Topology& topology_;
  const std::vector<int>& ranks_;
  Ends ends_;
  bool two_way_ = std::ranges::all_of(topology_.desc().links, [this](const Link& link) {
    return topology_.link(link.to, link.from).has_value();
  });
  std::vector<int> stops_;  // by rank
  std::vector<std::vector<int>> next_stops_;
  std::int64_t budget_;
  std::uint64_t draws_ = 0;

  bool by_node_ = true;
  bool at_random_ = false;
  std::vector<int> path_;
  std::vector<int> places_;     // by stop: where it is on the path
  std::vector<int> unvisited_;  // by node
};

std::vector<double> bandwidths_of(const TopologyDesc& plan) {
  std::vector<double> widths;
  for (const Link& link : plan.links) widths.push_back(link.bandwidth);
  if (plan.all_pairs) widths.push_back(plan.all_pairs->bandwidth);
  std::ranges::sort(widths);
  widths.erase(std::ranges::unique(widths).begin(), widths.end());
  return widths;
}

Topology without_links_below(TopologyDesc plan, double width) {
  std::erase_if(plan.links, [&](const Link& link) { return link.bandwidth < width; });
  if (plan.all_pairs && plan.all_pairs->bandwidth < width) plan.all_pairs.reset();
  return Topology(std::move(plan));
}

std::vector<int> find_order(const Topology& topology, const std::vector<int>& ranks, Ends ends,
                            SourceLocation where) {
  std::optional<std::vector<int>> best;
  const std::vector<double> widths = bandwidths_of(topology.desc());
  for (int low = 0, high = length(widths); low < high;) {
    const int middle = (low + high) / 2;
    const Topology wide = without_links_below(topology.desc(), widths[middle]);
    auto order = find_break(wide, ranks, ends) ? Search(wide, ranks, ends).run() : ranks;
    (order ? low : high) = order ? middle + 1 : middle;
    if (order) best = std::move(order);
  }
  if (best) return *std::move(best);

  const std::optional<Hop> gap = find_break(topology, ranks, ends);
  if (!gap) return ranks;
  throw ProgramError(Diagnostic{
      .place = to_file_location(where),
      .message =
          fmt::format("found no {} through {} of {}: in the plain order, there is no link from "
                      "rank {} to rank {}",
                      ends == Ends::closed ? "ring" : fmt::format("chain from rank {}", ranks[0]),
                      format_ranks(ranks), topology.name(), gap->from, gap->to),
      .help = suggest_relay(topology, gap->from, gap->to)});
}

std::vector<int> node_by_node(const Topology& topology) {
  std::vector<int> ranks;
  for (const std::vector<int>& node : topology.nodes())
    ranks.insert(ranks.end(), node.begin(), node.end());
  return ranks;
}

void require_ranks(const Topology& topology, std::vector<int> ranks, SourceLocation where) {
  std::ranges::sort(ranks);
  require(!ranks.empty() && ranks.front() >= 0 && ranks.back() < topology.ranks() &&
              std::ranges::adjacent_find(ranks) == ranks.end(),
          fmt::format("name some of the ranks 0 to {}, each once", topology.ranks() - 1), where);
}

}  // namespace

std::vector<int> find_ring(const Topology& topology, SourceLocation where) {
  return find_order(topology, node_by_node(topology), Ends::closed, where);
}

std::vector<int> find_ring(const Topology& topology, const std::vector<int>& ranks,
                           SourceLocation where) {
  require_ranks(topology, ranks, where);
  return find_order(topology, ranks, Ends::closed, where);
}

std::vector<int> find_chain(const Topology& topology, int first, SourceLocation where) {
  require_ranks(topology, {first}, where);
  // The rest of its own node comes next, so that no node is entered twice.
  std::vector<int> ranks = node_by_node(topology);
  const std::vector<int>& home = topology.nodes()[topology.node_of(first)];
  std::ranges::rotate(ranks, std::ranges::find(ranks, home[0]));
  std::rotate(ranks.begin(), std::ranges::find(ranks, first), ranks.begin() + length(home));
  return find_order(topology, ranks, Ends::open, where);
}

}  // namespace tutti
