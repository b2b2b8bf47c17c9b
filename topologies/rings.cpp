// Searches for a Hamiltonian cycle or path with Pósa's rotation-extension method. The path is
// extended from its end for as long as possible. When it is stuck, the search picks an earlier rank
// that the end is linked to, and reverses the part of the path after that rank. This rotation keeps
// the path valid and gives it a new end.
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

enum class PathKind : bool { chain, ring };

/// Returns the first pair of consecutive ranks in `order` that is not linked, or nullopt.
std::optional<Hop> find_missing_link(const Topology& topology, const std::vector<int>& order,
                                     PathKind kind) {
  const int hops = kind == PathKind::ring && order.size() > 1 ? length(order) : length(order) - 1;
  for (int i = 0; i < hops; ++i)
    if (const Hop hop{order[i], order[(i + 1) % order.size()]}; !topology.linked(hop.from, hop.to))
      return hop;
  return std::nullopt;
}

/// One bounded search. A "vertex" here is an index into the list of requested ranks.
class RingSearch {
 public:
  RingSearch(const Topology& topology, const std::vector<int>& ranks, PathKind kind)
      : topology_(topology),
        ranks_(ranks),
        kind_(kind),
        vertex_of_rank_(topology.ranks(), none),
        neighbors_(ranks.size()),
        budget_(std::min<std::int64_t>(max_work, work_per_pair * length(ranks) * length(ranks))) {
    for (int vertex = 0; vertex < length(ranks); ++vertex) vertex_of_rank_[ranks[vertex]] = vertex;
  }

  std::optional<std::vector<int>> run() && {
    if (!is_connected()) return std::nullopt;
    for (int attempt = 0; budget_ > 0; ++attempt) {
      by_node_ = attempt % 2 == 0;
      randomize_ = attempt >= 2;
      if (!try_build_path()) continue;
      for (int& vertex : path_) vertex = ranks_[vertex];
      return std::move(path_);
    }
    return std::nullopt;
  }

 private:
  static constexpr std::int64_t max_work = 1 << 28;
  static constexpr std::int64_t work_per_pair = 1 << 13;
  static constexpr int rotations_per_vertex = 32;

  /// Returns the vertices that `vertex` is linked to, in cyclic order starting after `vertex`.
  const std::vector<int>& neighbors(int vertex) {
    std::vector<int>& next = neighbors_[vertex];
    if (next.empty()) {
      for (const int peer : topology_.peers(ranks_[vertex]))
        if (vertex_of_rank_[peer] != none) next.push_back(vertex_of_rank_[peer]);
      std::ranges::sort(next);
      std::ranges::rotate(next, std::ranges::upper_bound(next, vertex));
    }
    return next;
  }

  /// Returns whether vertex 0 can reach all others. This cheap test avoids spending the whole
  /// budget on ranks that are not connected.
  bool is_connected() {
    std::vector<bool> seen(ranks_.size());
    std::vector<int> reached{0};
    seen[0] = true;
    for (std::size_t i = 0; i < reached.size() && reached.size() < ranks_.size(); ++i)
      for (const int vertex : neighbors(reached[i]))
        if (!seen[vertex]) seen[reached.emplace_back(vertex)] = true;
    return reached.size() == ranks_.size();
  }

  int node_of(int vertex) const { return topology_.node_of(ranks_[vertex]); }
  bool linked(int from, int to) const { return topology_.linked(ranks_[from], ranks_[to]); }

  void append(int vertex) {
    positions_[vertex] = length(path_);
    path_.push_back(vertex);
    --unvisited_[node_of(vertex)];
  }

  /// Builds a path from scratch, and returns whether it became a complete ring or chain.
  bool try_build_path() {
    budget_ -= length(ranks_);
    path_.clear();
    positions_.assign(ranks_.size(), none);
    unvisited_.assign(topology_.nodes().size(), 0);
    for (int vertex = 0; vertex < length(ranks_); ++vertex) ++unvisited_[node_of(vertex)];
    append(0);
    for (int rotations = 0; rotations < rotations_per_vertex * length(ranks_) && budget_ > 0;
         ++rotations) {
      while (extend_path()) {
      }
      if (path_.size() == ranks_.size() && (kind_ == PathKind::chain || linked(path_.back(), 0)))
        return true;
      if (!rotate_path()) break;
    }
    return false;
  }

  /// Returns a neighbor of the path's end that `accept` allows, or `none`. Takes the first such
  /// neighbor, starting from a pseudorandom one if `randomize` is set. With `by_node_`, it
  /// considers only neighbors on the end's node until that node has no unvisited vertex.
  template <class Predicate>
  int pick_neighbor(bool randomize, Predicate accept) {
    const int end = path_.back();
    const bool stay_in_node = by_node_ && unvisited_[node_of(end)] > 0;
    const std::vector<int>& next = neighbors(end);
    const std::size_t start =
        randomize && !next.empty() ? mix64(random_counter_++) % next.size() : 0;
    for (std::size_t i = 0; i < next.size(); ++i, --budget_)
      if (const int vertex = next[(start + i) % next.size()];
          (!stay_in_node || node_of(vertex) == node_of(end)) && accept(vertex))
        return vertex;
    return none;
  }

  bool extend_path() {
    const int vertex =
        pick_neighbor(randomize_, [&](int next) { return positions_[next] == none; });
    if (vertex != none) append(vertex);
    return vertex != none;
  }

  bool rotate_path() {
    const int pivot = pick_neighbor(/*randomize=*/true, [&](int vertex) {
      return positions_[vertex] != none && positions_[vertex] < length(path_) - 2 &&
             can_rotate_after(vertex);
    });
    if (pivot == none) return false;
    std::reverse(path_.begin() + positions_[pivot] + 1, path_.end());
    for (int position = positions_[pivot] + 1; position < length(path_); ++position, --budget_)
      positions_[path_[position]] = position;
    return true;
  }

  /// Returns whether the links exist that the rotation needs. One-way links may not be reversible.
  bool can_rotate_after(int pivot) {
    if (all_links_duplex_) return true;
    for (int position = length(path_) - 1; position > positions_[pivot] + 1; --position, --budget_)
      if (!linked(path_[position], path_[position - 1])) return false;
    return linked(pivot, path_.back());
  }

  const Topology& topology_;
  const std::vector<int>& ranks_;
  PathKind kind_;
  bool all_links_duplex_ = std::ranges::all_of(topology_.desc().links, [this](const Link& link) {
    return topology_.link(link.to, link.from).has_value();
  });
  std::vector<int> vertex_of_rank_;  // indexed by rank; `none` if not requested
  std::vector<std::vector<int>> neighbors_;
  std::int64_t budget_;  // the remaining work, in elementary steps
  std::uint64_t random_counter_ = 0;

  bool by_node_ = true;  // whether to finish each node before leaving it
  bool randomize_ = false;
  std::vector<int> path_;
  std::vector<int> positions_;  // indexed by vertex: its position in `path_`
  std::vector<int> unvisited_;  // indexed by node: its vertices not yet in `path_`
};

/// Returns the distinct link bandwidths, in ascending order.
std::vector<double> distinct_bandwidths(const TopologyDesc& desc) {
  std::vector<double> bandwidths;
  for (const Link& link : desc.links) bandwidths.push_back(link.bandwidth);
  if (desc.all_pairs) bandwidths.push_back(desc.all_pairs->bandwidth);
  std::ranges::sort(bandwidths);
  bandwidths.erase(std::ranges::unique(bandwidths).begin(), bandwidths.end());
  return bandwidths;
}

Topology without_links_below(TopologyDesc desc, double min_bandwidth) {
  std::erase_if(desc.links, [&](const Link& link) { return link.bandwidth < min_bandwidth; });
  if (desc.all_pairs && desc.all_pairs->bandwidth < min_bandwidth) desc.all_pairs.reset();
  return Topology(std::move(desc));
}

/// Returns a ring or chain through `ranks` that starts at `ranks[0]`. It bisects for the highest
/// bandwidth at which one can be found without slower links, and prefers the given order of
/// `ranks`. Throws a ProgramError if it finds none.
std::vector<int> find_order(const Topology& topology, const std::vector<int>& ranks, PathKind kind,
                            SourceLocation where) {
  std::optional<std::vector<int>> best;
  const std::vector<double> bandwidths = distinct_bandwidths(topology.desc());
  for (int low = 0, high = length(bandwidths); low < high;) {
    const int middle = (low + high) / 2;
    const Topology filtered = without_links_below(topology.desc(), bandwidths[middle]);
    auto order =
        find_missing_link(filtered, ranks, kind) ? RingSearch(filtered, ranks, kind).run() : ranks;
    (order ? low : high) = order ? middle + 1 : middle;
    if (order) best = std::move(order);
  }
  if (best) return *std::move(best);

  const std::optional<Hop> missing = find_missing_link(topology, ranks, kind);
  if (!missing) return ranks;
  throw ProgramError(Diagnostic{
      .place = to_file_location(where),
      .message =
          fmt::format("found no {} through {} of {}: in the plain order, there is no link from "
                      "rank {} to rank {}",
                      kind == PathKind::ring ? "ring" : fmt::format("chain from rank {}", ranks[0]),
                      format_ranks(ranks), topology.name(), missing->from, missing->to),
      .help = suggest_relay(topology, missing->from, missing->to)});
}

std::vector<int> ranks_in_node_order(const Topology& topology) {
  std::vector<int> ranks;
  for (const std::vector<int>& node : topology.nodes())
    ranks.insert(ranks.end(), node.begin(), node.end());
  return ranks;
}

void require_distinct_ranks(const Topology& topology, std::vector<int> ranks,
                            SourceLocation where) {
  std::ranges::sort(ranks);
  require(!ranks.empty() && ranks.front() >= 0 && ranks.back() < topology.ranks() &&
              std::ranges::adjacent_find(ranks) == ranks.end(),
          fmt::format("list one or more of the ranks 0 to {}, each once", topology.ranks() - 1),
          where);
}

}  // namespace

std::vector<int> find_ring(const Topology& topology, SourceLocation where) {
  return find_order(topology, ranks_in_node_order(topology), PathKind::ring, where);
}

std::vector<int> find_ring(const Topology& topology, const std::vector<int>& ranks,
                           SourceLocation where) {
  require_distinct_ranks(topology, ranks, where);
  return find_order(topology, ranks, PathKind::ring, where);
}

std::vector<int> find_chain(const Topology& topology, int first, SourceLocation where) {
  require_distinct_ranks(topology, {first}, where);
  // The order to try first starts with `first` and the rest of its node, so that it enters no node
  // twice.
  std::vector<int> ranks = ranks_in_node_order(topology);
  const std::vector<int>& first_node = topology.nodes()[topology.node_of(first)];
  std::ranges::rotate(ranks, std::ranges::find(ranks, first_node[0]));
  std::rotate(ranks.begin(), std::ranges::find(ranks, first), ranks.begin() + length(first_node));
  return find_order(topology, ranks, PathKind::chain, where);
}

}  // namespace tutti
