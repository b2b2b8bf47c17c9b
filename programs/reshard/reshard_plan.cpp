#include <tutti/dsl/error.h>
#include <tutti/dsl/limits.h>
#include <tutti/programs/reshard/load_balancer.h>
#include <tutti/programs/reshard/mesh_coordinates.h>
#include <tutti/programs/reshard/overlap.h>
#include <tutti/programs/reshard/relay_router.h>
#include <tutti/programs/reshard/reshard_plan.h>

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <unordered_map>
#include <utility>

namespace tutti {
namespace {

/// Throws a UsageError if `count` exceeds `limit`. `what` names the things counted.
void check_reshard_limit(std::int64_t count, std::int64_t limit, std::string_view what,
                         std::string_view help = "use fewer ranks, or fewer ranges") {
  if (count > limit)
    throw UsageError(fmt::format("the reshard needs more than the limit of {} {}", limit, what),
                     std::string(help));
}

/// One send of an overlap, which the replicas in `senders` share. It goes either to one rank on
/// their own node, or into another node for all ranks there that need it.
struct ReplicaDelivery {
  std::vector<int> destinations;
  const LoadBalancer& senders;
  std::int64_t reserved_at;  ///< The overlap's offset in `senders`.
};

/// The work for one overlap in one partial group.
struct OverlapTask {
  int shard_key = 0;  ///< Of the source ranks that hold the overlap.
  std::vector<int> destinations{};
  std::vector<int> identity_outputs{};
  LoadBalancer owners{};                      ///< Used if the overlap is reduced.
  std::vector<ReplicaDelivery> deliveries{};  ///< Used if it is not.
};

class ReshardPlanner {
 public:
  ReshardPlanner(const Reshard& reshard, const Topology& topology, ReshardPlan& result)
      : topology_(topology),
        from_(reshard.from(), reshard.slice()),
        to_(reshard.to(), Slice(reshard.to().shape())),
        source_mesh_(reshard, reshard.from()),
        target_mesh_(reshard, reshard.to()),
        all_contributions_get_value_(reshard.op() == Op::avg),
        reduce_router_(topology, RelayRouter::Direction::to_roots),
        send_router_(topology, RelayRouter::Direction::from_roots),
        next_entry_gateway_(topology.nodes().size()),
        next_exit_gateway_(topology.nodes().size()),
        result_(result) {}

  /// Walks the overlaps three times: to check the limits, to reserve all work in the load
  /// balancers, and to cut the pieces, which depend on the balancers' totals.
  void plan() {
    // This walk stores nothing, so an oversized reshard is rejected quickly.
    const std::int64_t boxes_per_overlap =
        std::ssize(source_mesh_.partial_groups()) *
        (length(source_mesh_.contributions()) +
         length(target_mesh_.contributions()) * length(target_mesh_.replicas()));
    for_each_overlap(from_, to_, [&, overlaps = std::int64_t{0}](const Overlap&) mutable {
      check_reshard_limit(
          ++overlaps, limits::overlaps, "overlaps between source and target shards",
          "use fewer ranks; or reshape between layouts that shard only their first dimension");
      check_reshard_limit(overlaps * boxes_per_overlap, limits::boxes, "boxes");
      return true;
    });

    std::vector<OverlapTask> tasks;
    for_each_overlap(from_, to_, [&](const Overlap& overlap) {
      for (const int partial_group : source_mesh_.partial_groups())
        tasks.push_back(make_task(overlap, partial_group));
      boxes_ += boxes_per_overlap * std::max(1, length(tasks.back().owners.ranks));
      check_reshard_limit(boxes_, limits::boxes, "boxes");
      return true;
    });

    boxes_ = 0;
    for_each_overlap(
        from_, to_,
        [&, rest = std::span<const OverlapTask>(tasks)](const Overlap& overlap) mutable {
          add_pieces(overlap.flat_indices, rest.first(source_mesh_.partial_groups().size()));
          rest = rest.subspan(source_mesh_.partial_groups().size());
          return true;
        });
  }

 private:
  static constexpr int any_node = none;  // used in place of a node's number

  bool reduces() const { return source_mesh_.contributions().size() > 1; }
  bool holds(const OverlapTask& task, int rank) const {
    return source_mesh_.shard_key_of(rank) == task.shard_key;
  }

  OverlapTask make_task(const Overlap& overlap, int partial_group) {
    OverlapTask task{.shard_key = overlap.from_shard + partial_group};
    add_destinations(task, overlap.to_shard + partial_group);
    std::vector<int> lacking;
    for (const int rank : task.destinations)
      (holds(task, rank) ? task.owners.ranks : lacking).push_back(rank);
    const std::int64_t elements = overlap.flat_indices.elements();
    if (!reduces()) {
      task.owners = {};
      add_deliveries(task, std::move(lacking), elements);
      return task;
    }
    // If no destination holds a contribution, destinations still do the reduction. That moves no
    // more data than reducing on the source ranks, and needs no scratch.
    if (task.owners.ranks.empty()) {
      lacking.resize(std::min(
          lacking.size(), source_mesh_.contributions().size() * source_mesh_.replicas().size()));
      task.owners.ranks = std::move(lacking);
    }
    task.owners.reserve(elements);
    return task;
  }

  /// Sorts the target ranks with `shard_key` into the task's `destinations` and `identity_outputs`.
  /// In a Partial target only one contribution gets the value: the one with the most ranks that
  /// already hold the data. A round-robin counter picks the contribution that wins a tie. Under
  /// avg, every contribution gets the value.
  void add_destinations(OverlapTask& task, int shard_key) {
    const std::vector<int>& contributions = target_mesh_.contributions();
    const auto holders_in = [&](int contribution) {
      return std::ranges::count_if(target_mesh_.replicas(), [&](int replica) {
        return holds(task, target_mesh_.rank_at(shard_key + contribution + replica));
      });
    };
    int best = contributions[next_contribution_[shard_key]++ % contributions.size()];
    for (auto max_holders = holders_in(best); const int contribution : contributions)
      if (const auto count = holders_in(contribution); count > max_holders)
        std::tie(best, max_holders) = std::pair(contribution, count);
    for (const int contribution : contributions)
      for (const int replica : target_mesh_.replicas())
        (all_contributions_get_value_ || contribution == best ? task.destinations
                                                              : task.identity_outputs)
            .push_back(target_mesh_.rank_at(shard_key + contribution + replica));
  }

  /// Groups `ranks` by node, and calls `visit` with each node and its ranks in ascending order.
  template <class Visit>
  void for_each_node(std::vector<int> ranks, Visit visit) const {
    const auto node_of = [&](int rank) { return topology_.node_of(rank); };
    std::ranges::sort(ranks, {}, [&](int rank) { return std::pair(node_of(rank), rank); });
    for (auto first = ranks.begin(); first != ranks.end();) {
      const auto end = std::ranges::upper_bound(first, ranks.end(), node_of(*first), {}, node_of);
      visit(node_of(*first), std::span<const int>(first, end));
      first = end;
    }
  }

  /// Returns load balancers over the replicas of a shard: one for each node that has a replica, and
  /// one over all replicas under `any_node`.
  std::map<int, LoadBalancer>& balancers_of(int shard_key) {
    std::map<int, LoadBalancer>& balancers = balancers_[shard_key];
    if (balancers.empty())
      for (const int replica : source_mesh_.replicas()) {
        const int rank = source_mesh_.rank_at(shard_key + replica);
        for (const int node : {topology_.node_of(rank), any_node})
          balancers[node].ranks.push_back(rank);
      }
    return balancers;
  }

  void add_deliveries(OverlapTask& task, std::vector<int> lacking, std::int64_t elements) {
    std::map<int, LoadBalancer>& balancers = balancers_of(task.shard_key);
    for_each_node(std::move(lacking), [&](int node, std::span<const int> ranks) {
      const bool is_held_there = balancers.contains(node);
      LoadBalancer& senders = balancers[is_held_there ? node : any_node];
      const std::size_t ranks_per_delivery = is_held_there ? 1 : ranks.size();
      for (auto first = ranks.begin(); first != ranks.end(); first += ranks_per_delivery)
        task.deliveries.push_back(
            {{first, first + ranks_per_delivery}, senders, senders.reserve(elements)});
    });
  }

  /// Cuts an overlap wherever its sender or owner changes, and plans each piece. All partial groups
  /// get the same cuts, so that the ranks of a Partial target have the same boxes.
  void add_pieces(const Box& flat_indices, std::span<const OverlapTask> tasks) {
    const std::int64_t elements = flat_indices.elements();
    std::vector<std::int64_t> boundaries{elements};
    for (const OverlapTask& task : tasks) {
      if (reduces()) task.owners.add_boundaries({0, elements}, boundaries);
      for (const auto& [destinations, senders, at] : task.deliveries)
        senders.add_boundaries({at, at + elements}, boundaries);
    }
    std::ranges::sort(boundaries);
    boundaries.erase(std::ranges::unique(boundaries).begin(), boundaries.end());
    // Each boundary adds a box on every destination. If an overlap that is not reduced has many
    // boundaries and many destinations, use only 16 equal pieces, which balance the senders only
    // approximately.
    constexpr int max_boundaries = 16;
    if (!reduces() && length(boundaries) > max_boundaries &&
        length(tasks[0].destinations) > max_boundaries) {
      boundaries.resize(max_boundaries);
      for (int number = 0; number < max_boundaries; ++number)
        boundaries[number] = even_share(elements, max_boundaries, number).stop;
    }

    for (std::int64_t start = 0; const std::int64_t stop : boundaries)
      for (const Box& piece : split_into_boxes(flat_indices, {start, stop})) {
        const Interval within{start, start + piece.elements()};
        for (const OverlapTask& task : tasks) add_transfer(task, piece, within);
        start = within.stop;
      }
  }

  /// Plans one piece, and adds its boxes to the table. `within` is its range in the overlap.
  void add_transfer(const OverlapTask& task, const Box& piece, Interval within) {
    PiecePlan& transfer = result_.pieces.emplace_back(PiecePlan{.elements = within.size()});
    const std::int64_t middle = within.start + within.size() / 2;
    const std::vector<int> sources =
        reduces() ? route_reduction(task, task.owners.rank_at(middle), transfer)
                  : route_copy(task, middle, transfer);
    check_reshard_limit(
        boxes_ += length(sources) + length(task.destinations) + length(task.identity_outputs),
        limits::boxes, "boxes");
    check_reshard_limit(hops_ += length(transfer.reductions) + length(transfer.sends),
                        limits::operations / 2, "messages",
                        "use fewer ranks, or a topology that needs fewer relays");

    const auto add_boxes = [&](const std::vector<int>& ranks, auto buffer, const Box& box) {
      std::vector<RankPart> parts;
      for (const int rank : ranks) {
        std::vector<BoxTable::Entry>& entries = result_.table.ranks[rank].*buffer;
        parts.push_back({rank, length(entries)});
        entries.push_back({box});
        check_reshard_limit(std::ssize(entries), limits::chunks / topology_.ranks(),
                            "boxes in one buffer");
      }
      return parts;
    };
    const Box output = to_.to_local(piece);
    transfer.sources = add_boxes(sources, &BoxTable::Rank::inputs, from_.to_local(piece));
    transfer.destinations = add_boxes(task.destinations, &BoxTable::Rank::outputs, output);
    transfer.identity_outputs = add_boxes(task.identity_outputs, &BoxTable::Rank::outputs, output);
  }

  /// Routes a piece that is not reduced. `middle` is the offset of its middle element in the
  /// overlap, which selects the senders. Returns the source ranks in ascending order.
  std::vector<int> route_copy(const OverlapTask& task, std::int64_t middle, PiecePlan& transfer) {
    std::vector<Hop> requested;
    for (const auto& [destinations, senders, at] : task.deliveries)
      std::ranges::copy(fan_out(senders.rank_at(at + middle), destinations, next_entry_gateway_),
                        std::back_inserter(requested));
    transfer.sends = send_router_.route(balancers_of(task.shard_key)[any_node].ranks,
                                        std::move(requested), transfer.elements);

    std::vector<int> sources = task.destinations;
    for (const Hop hop : transfer.sends) sources.push_back(hop.from);
    std::erase_if(sources, [&](int rank) { return !holds(task, rank); });
    std::ranges::sort(sources);
    sources.erase(std::ranges::unique(sources).begin(), sources.end());
    return sources;
  }

  /// Routes a piece's contributions to `owner`, and the result to the destinations. It prefers
  /// replicas on the owner's node. Returns the source ranks in ascending order.
  std::vector<int> route_reduction(const OverlapTask& task, int owner, PiecePlan& transfer) {
    const std::vector<int>& replicas = source_mesh_.replicas();
    const int default_replica = holds(task, owner)
                                    ? source_mesh_.replica_of(owner)
                                    : replicas[next_replica_[task.shard_key]++ % replicas.size()];
    const auto on_owner_node = [&](int rank) {
      return topology_.node_of(rank) == topology_.node_of(owner);
    };
    std::vector<int> sources;
    for (const int contribution : source_mesh_.contributions()) {
      int source = source_mesh_.rank_at(task.shard_key + contribution + default_replica);
      for (std::size_t i = 0; i < replicas.size() && !on_owner_node(source); ++i)
        if (const int other = source_mesh_.rank_at(task.shard_key + contribution + replicas[i]);
            on_owner_node(other))
          source = other;
      sources.push_back(source);
    }
    std::ranges::sort(sources);

    transfer.reductions = reduce_router_.route(
        {&owner, 1}, fan_out(owner, sources, next_exit_gateway_), transfer.elements);
    std::ranges::reverse(transfer.reductions);
    for (Hop& hop : transfer.reductions) std::swap(hop.from, hop.to);
    transfer.sends = send_router_.route(
        {&owner, 1}, fan_out(owner, task.destinations, next_entry_gateway_), transfer.elements);
    return sources;
  }

  /// Returns a tree from `root` to `ranks` that enters each other node once, through a gateway
  /// rank. The members of `ranks` on a node serve as its gateway round-robin, and `next_gateway`
  /// holds that counter for each node.
  std::vector<Hop> fan_out(int root, const std::vector<int>& ranks,
                           std::vector<std::size_t>& next_gateway) const {
    std::vector<Hop> hops;
    for_each_node(ranks, [&](int node, std::span<const int> members) {
      const int gateway =
          node == topology_.node_of(root) ? root : members[next_gateway[node]++ % members.size()];
      if (gateway != root) hops.push_back({root, gateway});
      // Each gateway starts with the rank after itself, so that gateways do not all send to the
      // same rank first.
      const std::size_t first = std::ranges::upper_bound(members, gateway) - members.begin();
      for (std::size_t i = 0; i < members.size(); ++i)
        if (const int rank = members[(first + i) % members.size()]; rank != gateway)
          hops.push_back({gateway, rank});
    });
    return hops;
  }

  const Topology& topology_;
  IndexMap from_;
  IndexMap to_;
  MeshCoordinates source_mesh_;
  MeshCoordinates target_mesh_;
  bool all_contributions_get_value_;
  RelayRouter reduce_router_;
  RelayRouter send_router_;
  // Round-robin counters, indexed by node.
  std::vector<std::size_t> next_entry_gateway_;
  std::vector<std::size_t> next_exit_gateway_;
  // The next three are indexed by shard key.
  std::unordered_map<int, std::map<int, LoadBalancer>> balancers_;
  std::unordered_map<int, std::size_t> next_contribution_;
  std::unordered_map<int, std::size_t> next_replica_;
  std::int64_t boxes_ = 0;
  std::int64_t hops_ = 0;
  ReshardPlan& result_;
};

}  // namespace

ReshardPlan plan_reshard(const Reshard& reshard, const Topology& topology) {
  if (reshard.end_rank() > topology.ranks())
    throw UsageError(fmt::format("a mesh names rank {}, but {} has only ranks 0 to {}",
                                 reshard.end_rank() - 1, topology.name(), topology.ranks() - 1));
  if (reshard.to().elements() > limits::elements / topology.ranks())
    throw UsageError(fmt::format("{} elements times {} ranks are past the limit of {}",
                                 reshard.to().elements(), topology.ranks(), limits::elements));
  ReshardPlan result{.table = {reshard, std::vector<BoxTable::Rank>(topology.ranks())}};
  if (reshard.to().elements() > 0) ReshardPlanner(reshard, topology, result).plan();
  return result;
}

}  // namespace tutti
