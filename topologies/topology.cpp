#include <tutti/dsl/error.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/enumerator.h>
#include <tutti/dsl/support/index.h>
#include <tutti/topologies/topology.h>

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <deque>
#include <numeric>
#include <utility>

namespace tutti {
namespace {

constexpr int word_bits = 64;

std::pair<int, int> link_endpoints(const Link& link) { return {link.from, link.to}; }

std::uint64_t bit_of(int rank) { return std::uint64_t{1} << (rank % word_bits); }

/// Adds `other` to the bit set `set`, and returns whether `set` grew.
bool unite_rank_sets(std::span<std::uint64_t> set, std::span<const std::uint64_t> other) {
  std::uint64_t added = 0;
  for (std::size_t word = 0; word < set.size(); ++word) {
    added |= other[word] & ~set[word];
    set[word] |= other[word];
  }
  return added != 0;
}

Link merge_parallel_links(const Link& a, const Link& b) {
  return {a.from, a.to, a.bandwidth + b.bandwidth, std::max(a.latency, b.latency),
          std::max(a.kind, b.kind)};
}

void require_at_most(const std::string& name, std::int64_t count, std::int64_t limit,
                     std::string_view noun) {
  if (count > limit)
    throw UsageError(
        fmt::format("topology {} has {} {}, past the limit of {}", name, count, noun, limit));
}

}  // namespace

int TopologyDesc::add_switch(std::string switch_name) {
  switches.push_back(std::move(switch_name));
  return ranks + length(switches) - 1;
}

void TopologyDesc::add_duplex(const Link& link) {
  links.push_back(link);
  links.push_back(link.reversed());
}

Topology::Topology(TopologyDesc desc) : desc_(std::move(desc)) {
  if (ranks() < 1) throw UsageError(fmt::format("topology {} has no ranks", name()));
  require_at_most(name(), ranks(), limits::ranks, "ranks");
  require_at_most(name(), std::ssize(desc_.switches), limits::switches, "switches");
  require_at_most(name(), std::ssize(desc_.links), limits::links, "links");
  resolve_nodes();
  resolve_links();
  compute_reachable_ranks();
}

void Topology::resolve_nodes() {
  if (desc_.nodes.empty()) {
    std::vector<int>& all = desc_.nodes.emplace_back(ranks());
    std::iota(all.begin(), all.end(), 0);
  }
  node_of_.assign(ranks(), none);
  bool valid = true;
  for (int node = 0; node < length(nodes()); ++node) {
    valid = valid && !nodes()[node].empty();
    for (const int rank : nodes()[node])
      valid = valid && rank >= 0 && rank < ranks() && std::exchange(node_of_[rank], node) == none;
  }
  if (!valid || std::ranges::count(node_of_, none) > 0)
    throw UsageError(fmt::format(
        "in topology {}, each rank must be in one node, and no node may be empty", name()));
}

void Topology::resolve_links() {
  std::ranges::stable_sort(desc_.links, {}, link_endpoints);
  first_links_.assign(vertices() + 1, 0);
  const auto check_kind = [](const Link& link) {
    if (link.kind) checked_enumerator(*link.kind, link_kind_names, "LinkKind");
  };
  std::ranges::for_each(desc_.links, check_kind);
  if (desc_.all_pairs) check_kind(*desc_.all_pairs);
  for (const Link& link : std::exchange(desc_.links, {})) {
    if (std::min(link.from, link.to) < 0 || std::max(link.from, link.to) >= vertices() ||
        link.from == link.to || is_in_all_pairs(link.from, link.to) || !(link.bandwidth > 0))
      throw UsageError(fmt::format("topology {} cannot link {} to {} at {} GB/s", name(), link.from,
                                   link.to, link.bandwidth),
                       fmt::format("a link must join two of the vertices 0 to {} that all_pairs "
                                   "does not already join, at more than 0 GB/s",
                                   vertices() - 1));
    if (!desc_.links.empty() && link_endpoints(desc_.links.back()) == link_endpoints(link)) {
      desc_.links.back() = merge_parallel_links(desc_.links.back(), link);
    } else {
      desc_.links.push_back(link);
      ++first_links_[link.from + 1];
    }
  }
  std::partial_sum(first_links_.begin(), first_links_.end(), first_links_.begin());
}

/// Computes `reachable_ranks_` by propagating sets backward along the links between switches, until
/// a fixed point.
void Topology::compute_reachable_ranks() {
  const int switches = length(desc_.switches);
  reachable_ranks_.assign(switches, RankSet((ranks() - 1) / word_bits + 1));
  std::vector<std::vector<int>> predecessors(switches);
  std::deque<int> worklist;
  for (int number = 0; number < switches; ++number) {
    worklist.push_back(number);
    for (const Link& link : links_from(ranks() + number))
      if (link.to < ranks())
        reachable_ranks_[number][link.to / word_bits] |= bit_of(link.to);
      else
        predecessors[link.to - ranks()].push_back(number);
  }
  for (std::vector<bool> queued(switches, true); !worklist.empty(); worklist.pop_front()) {
    queued[worklist.front()] = false;
    for (const int predecessor : predecessors[worklist.front()])
      if (unite_rank_sets(reachable_ranks_[predecessor], reachable_ranks_[worklist.front()]) &&
          !queued[predecessor]) {
        queued[predecessor] = true;
        worklist.push_back(predecessor);
      }
  }
}

std::span<const Link> Topology::links_from(int vertex) const {
  return {desc_.links.begin() + first_links_.at(vertex),
          desc_.links.begin() + first_links_.at(vertex + 1)};
}

/// Returns the links from `vertex` to switches.
std::span<const Link> Topology::switch_links_from(int vertex) const {
  const std::span<const Link> all = links_from(vertex);
  return {std::ranges::lower_bound(all, ranks(), {}, &Link::to), all.end()};
}

bool Topology::is_in_all_pairs(int from, int to) const {
  return desc_.all_pairs && std::max(from, to) < ranks() && node_of_[from] == node_of_[to];
}

std::optional<Link> Topology::link(int from, int to) const {
  if (from == to || std::min(from, to) < 0 || std::max(from, to) >= vertices()) return std::nullopt;
  if (is_in_all_pairs(from, to)) return desc_.all_pairs.value_or(Link()).between(from, to);
  const std::span<const Link> all = links_from(from);
  const auto found = std::ranges::lower_bound(all, to, {}, &Link::to);
  return found != all.end() && found->to == to ? std::optional(*found) : std::nullopt;
}

bool Topology::linked(int from, int to) const {
  if (from == to || std::min(from, to) < 0 || std::max(from, to) >= ranks()) return false;
  return is_in_all_pairs(from, to) ||
         std::ranges::binary_search(links_from(from), to, {}, &Link::to) ||
         std::ranges::any_of(switch_links_from(from), [&](const Link& port) {
           return (reachable_ranks_[port.to - ranks()][to / word_bits] & bit_of(to)) != 0;
         });
}

std::vector<int> Topology::peers(int rank) const {
  RankSet set((ranks() - 1) / word_bits + 1);
  for (const int local_peer : desc_.all_pairs ? nodes()[node_of(rank)] : std::span<const int>())
    set[local_peer / word_bits] |= bit_of(local_peer);
  for (const Link& link : links_from(rank))
    if (link.to < ranks())
      set[link.to / word_bits] |= bit_of(link.to);
    else
      unite_rank_sets(set, reachable_ranks_[link.to - ranks()]);

  std::vector<int> result;
  for (int word = 0; word < length(set); ++word)
    for (std::uint64_t bits = set[word]; bits != 0; bits &= bits - 1)
      if (const int peer = word * word_bits + std::countr_zero(bits); peer != rank)
        result.push_back(peer);
  return result;
}

std::vector<Link> Topology::links() const {
  if (!desc_.all_pairs) return desc_.links;
  std::int64_t count = std::ssize(desc_.links);
  for (const std::vector<int>& node : nodes()) count += std::ssize(node) * (std::ssize(node) - 1);
  require_at_most(name(), count, limits::links, "links to list");

  TopologyDesc expanded = desc_;
  expanded.all_pairs.reset();
  for (const std::vector<int>& node : nodes())
    for (const int from : node)
      for (const int to : node)
        if (from != to) expanded.links.push_back(desc_.all_pairs->between(from, to));
  return Topology(std::move(expanded)).desc_.links;
}

}  // namespace tutti
