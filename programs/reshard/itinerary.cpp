#include <tutti/dsl/error.h>
#include <tutti/dsl/limits.h>
#include <tutti/programs/reshard/cut.h>
#include <tutti/programs/reshard/itinerary.h>
#include <tutti/programs/reshard/roles.h>
#include <tutti/programs/reshard/rota.h>
#include <tutti/programs/reshard/router.h>

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <unordered_map>
#include <utility>

namespace tutti {
namespace {

void require_within(std::int64_t count, std::int64_t limit, std::string_view what,
                    std::string_view help = "use fewer ranks, or fewer ranges") {
  if (count > limit)
    throw UsageError(fmt::format("the reshard needs more than the limit of {} {}", limit, what),
                     std::string(help));
}

/// One message from a rota of replicas: to a rank of their own node, or into another node, for all
/// that need it there.
struct Delivery {
  std::vector<int> takers;
  const Rota& senders;
  std::int64_t booked_at;
};

/// One cell, in one lane.
struct Job {
  int group = 0;  ///< Of the ranks that hold it.
  std::vector<int> takers{};
  std::vector<int> blanks{};
  Rota owners{};                       ///< If it is reduced.
  std::vector<Delivery> deliveries{};  ///< If not.
};

class Planner {
 public:
  Planner(const Reshard& reshard, const Topology& topology, Itineraries& result)
      : topology_(topology),
        from_(reshard.from(), reshard.slice()),
        to_(reshard.to(), Slice(reshard.to().shape())),
        holders_(reshard, reshard.from()),
        needers_(reshard, reshard.to()),
        all_take_(reshard.op() == Op::avg),
        inward_(topology, Router::Flow::to_roots),
        outward_(topology, Router::Flow::from_roots),
        entries_(topology.nodes().size()),
        exits_(topology.nodes().size()),
        result_(result) {}

  void plan() {
    // Counting stores nothing, so a refusal comes at once.
    const std::int64_t boxes_a_cell =
        std::ssize(holders_.lanes()) *
        (length(holders_.copies()) + length(needers_.copies()) * length(needers_.replicas()));
    for_each_cell(from_, to_, [&, cells = std::int64_t{0}](const Cell&) mutable {
      require_within(
          ++cells, limits::cells, "cells",
          "use fewer ranks; or reshape between layouts that shard only their first dimension");
      require_within(cells * boxes_a_cell, limits::boxes, "boxes");
      return true;
    });

    std::vector<Job> jobs;
    for_each_cell(from_, to_, [&](const Cell& cell) {
      for (const int lane : holders_.lanes()) jobs.push_back(make_job(cell, lane));
      boxes_ += boxes_a_cell * std::max(1, length(jobs.back().owners.ranks));
      require_within(boxes_, limits::boxes, "boxes");
      return true;
    });

    boxes_ = 0;
    for_each_cell(from_, to_, [&, rest = std::span<const Job>(jobs)](const Cell& cell) mutable {
      add_pieces(cell.places, rest.first(holders_.lanes().size()));
      rest = rest.subspan(holders_.lanes().size());
      return true;
    });
  }

 private:
  static constexpr int anywhere = none;  // as a node

  bool reduces() const { return holders_.copies().size() > 1; }
  bool holds(const Job& job, int rank) const { return holders_.group_of(rank) == job.group; }

  Job make_job(const Cell& cell, int lane) {
    Job job{.group = cell.from_shard + lane};
    add_needers(job, cell.to_shard + lane);
    std::vector<int> lacking;
    for (const int rank : job.takers)
      (holds(job, rank) ? job.owners.ranks : lacking).push_back(rank);
    const std::int64_t elements = cell.places.elements();
    if (!reduces()) {
      job.owners = {};
      add_deliveries(job, std::move(lacking), elements);
      return job;
    }
    // Reducing where it is needed moves no more than reducing where it is held, with no scratch.
    if (job.owners.ranks.empty()) {
      lacking.resize(
          std::min(lacking.size(), holders_.copies().size() * holders_.replicas().size()));
      job.owners.ranks = std::move(lacking);
    }
    job.owners.book(elements);
    return job;
  }

  /// Of a Partial target, the copy whose ranks hold the most takes the value. Equals take turns.
  void add_needers(Job& job, int group) {
    const std::vector<int>& copies = needers_.copies();
    const auto holders_in = [&](int copy) {
      return std::ranges::count_if(needers_.replicas(), [&](int replica) {
        return holds(job, needers_.rank_at(group + copy + replica));
      });
    };
    int best = copies[copy_turns_[group]++ % copies.size()];
    for (auto most = holders_in(best); const int copy : copies)
      if (const auto count = holders_in(copy); count > most)
        std::tie(best, most) = std::pair(copy, count);
    for (const int copy : copies)
      for (const int replica : needers_.replicas())
        (all_take_ || copy == best ? job.takers : job.blanks)
            .push_back(needers_.rank_at(group + copy + replica));
  }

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

  /// The replicas that hold a group's cells, by node.
  std::map<int, Rota>& rotas_of(int group) {
    std::map<int, Rota>& rotas = rotas_[group];
    if (rotas.empty())
      for (const int replica : holders_.replicas()) {
        const int rank = holders_.rank_at(group + replica);
        for (const int node : {topology_.node_of(rank), anywhere})
          rotas[node].ranks.push_back(rank);
      }
    return rotas;
  }

  void add_deliveries(Job& job, std::vector<int> lacking, std::int64_t elements) {
    std::map<int, Rota>& rotas = rotas_of(job.group);
    for_each_node(std::move(lacking), [&](int node, std::span<const int> ranks) {
      const bool is_held_there = rotas.contains(node);
      Rota& senders = rotas[is_held_there ? node : anywhere];
      const std::size_t each = is_held_there ? 1 : ranks.size();
      for (auto first = ranks.begin(); first != ranks.end(); first += each)
        job.deliveries.push_back({{first, first + each}, senders, senders.book(elements)});
    });
  }

  /// All lanes are cut alike, so that the copies of a Partial target have the same boxes.
  void add_pieces(const Box& places, std::span<const Job> jobs) {
    const std::int64_t elements = places.elements();
    std::vector<std::int64_t> cuts{elements};
    for (const Job& job : jobs) {
      if (reduces()) job.owners.add_handovers({0, elements}, cuts);
      for (const auto& [takers, senders, at] : job.deliveries)
        senders.add_handovers({at, at + elements}, cuts);
    }
    std::ranges::sort(cuts);
    cuts.erase(std::ranges::unique(cuts).begin(), cuts.end());
    // Each cut costs every taker a box. With many of both, nearly even must do.
    constexpr int many = 16;
    if (!reduces() && length(cuts) > many && length(jobs[0].takers) > many) {
      cuts.resize(many);
      for (int cut = 0; cut < many; ++cut) cuts[cut] = even_share(elements, many, cut).stop;
    }

    for (std::int64_t start = 0; const std::int64_t stop : cuts)
      for (const Box& piece : carve(places, {start, stop})) {
        const Interval within{start, start + piece.elements()};
        for (const Job& job : jobs) add_itinerary(job, piece, within);
        start = within.stop;
      }
  }

  void add_itinerary(const Job& job, const Box& piece, Interval within) {
    Itinerary& way = result_.pieces.emplace_back(Itinerary{.elements = within.size()});
    const std::int64_t middle = within.start + within.size() / 2;
    const std::vector<int> givers = reduces()
                                        ? route_reduction(job, job.owners.rank_at(middle), way)
                                        : route_copy(job, middle, way);
    require_within(boxes_ += length(givers) + length(job.takers) + length(job.blanks),
                   limits::boxes, "boxes");
    require_within(hops_ += length(way.reductions) + length(way.sends), limits::operations / 2,
                   "messages", "use fewer ranks, or a topology that needs fewer relays");

    const auto enter = [&](const std::vector<int>& ranks, auto buffer, const Box& box) {
      std::vector<RankPart> parts;
      for (const int rank : ranks) {
        std::vector<BoxTable::Entry>& entries = result_.table.ranks[rank].*buffer;
        parts.push_back({rank, length(entries)});
        entries.push_back({box});
        require_within(std::ssize(entries), limits::chunks / topology_.ranks(),
                       "boxes in one buffer");
      }
      return parts;
    };
    const Box output = to_.localize(piece);
    way.givers = enter(givers, &BoxTable::Rank::inputs, from_.localize(piece));
    way.takers = enter(job.takers, &BoxTable::Rank::outputs, output);
    way.blanks = enter(job.blanks, &BoxTable::Rank::outputs, output);
  }

  /// This and the next give the givers, ascending.
  std::vector<int> route_copy(const Job& job, std::int64_t middle, Itinerary& way) {
    std::vector<Hop> requested;
    for (const auto& [takers, senders, at] : job.deliveries)
      std::ranges::copy(fan_out(senders.rank_at(at + middle), takers, entries_),
                        std::back_inserter(requested));
    way.sends =
        outward_.route(rotas_of(job.group)[anywhere].ranks, std::move(requested), way.elements);

    std::vector<int> givers = job.takers;
    for (const Hop hop : way.sends) givers.push_back(hop.from);
    std::erase_if(givers, [&](int rank) { return !holds(job, rank); });
    std::ranges::sort(givers);
    givers.erase(std::ranges::unique(givers).begin(), givers.end());
    return givers;
  }

  std::vector<int> route_reduction(const Job& job, int owner, Itinerary& way) {
    const std::vector<int>& replicas = holders_.replicas();
    const int usual = holds(job, owner) ? holders_.replica_of(owner)
                                        : replicas[replica_turns_[job.group]++ % replicas.size()];
    const auto is_near = [&](int rank) {
      return topology_.node_of(rank) == topology_.node_of(owner);
    };
    std::vector<int> givers;
    for (const int copy : holders_.copies()) {
      int giver = holders_.rank_at(job.group + copy + usual);
      for (std::size_t i = 0; i < replicas.size() && !is_near(giver); ++i)
        if (const int other = holders_.rank_at(job.group + copy + replicas[i]); is_near(other))
          giver = other;
      givers.push_back(giver);
    }
    std::ranges::sort(givers);

    way.reductions = inward_.route({&owner, 1}, fan_out(owner, givers, exits_), way.elements);
    std::ranges::reverse(way.reductions);
    for (Hop& hop : way.reductions) std::swap(hop.from, hop.to);
    way.sends = outward_.route({&owner, 1}, fan_out(owner, job.takers, entries_), way.elements);
    return givers;
  }

  /// A tree that crosses once to each other node, whose ranks take turns as its gate.
  std::vector<Hop> fan_out(int root, const std::vector<int>& ranks,
                           std::vector<std::size_t>& turns) const {
    std::vector<Hop> hops;
    for_each_node(ranks, [&](int node, std::span<const int> members) {
      const int gate =
          node == topology_.node_of(root) ? root : members[turns[node]++ % members.size()];
      if (gate != root) hops.push_back({root, gate});
      // Each gate starts after itself, so that they do not all start at one rank.
      const std::size_t first = std::ranges::upper_bound(members, gate) - members.begin();
      for (std::size_t i = 0; i < members.size(); ++i)
        if (const int rank = members[(first + i) % members.size()]; rank != gate)
          hops.push_back({gate, rank});
    });
    return hops;
  }

  const Topology& topology_;
  Side from_;
  Side to_;
  Roles holders_;
  Roles needers_;
  bool all_take_;
  Router inward_;
  Router outward_;
  std::vector<std::size_t> entries_;  // these two count the turns of each node
  std::vector<std::size_t> exits_;
  // These three are by group.
  std::unordered_map<int, std::map<int, Rota>> rotas_;
  std::unordered_map<int, std::size_t> copy_turns_;
  std::unordered_map<int, std::size_t> replica_turns_;
  std::int64_t boxes_ = 0;
  std::int64_t hops_ = 0;
  Itineraries& result_;
};

}  // namespace

Itineraries plan_itineraries(const Reshard& reshard, const Topology& topology) {
  if (reshard.end_rank() > topology.ranks())
    throw UsageError(fmt::format("a mesh names rank {}, but {} has only ranks 0 to {}",
                                 reshard.end_rank() - 1, topology.name(), topology.ranks() - 1));
  if (reshard.to().elements() > limits::elements / topology.ranks())
    throw UsageError(fmt::format("{} elements times {} ranks are past the limit of {}",
                                 reshard.to().elements(), topology.ranks(), limits::elements));
  Itineraries result{.table = {reshard, std::vector<BoxTable::Rank>(topology.ranks())}};
  if (reshard.to().elements() > 0) Planner(reshard, topology, result).plan();
  return result;
}

}  // namespace tutti
