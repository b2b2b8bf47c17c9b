#include <tutti/compiler/schedule/targets.h>
#include <tutti/compiler/simulate/routed_schedule.h>
#include <tutti/dsl/support/key_numbering.h>
#include <tutti/dsl/support/text.h>
#include <tutti/dsl/tensor/box_table.h>
#include <tutti/topologies/route_finder.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti {
namespace {

std::uint64_t endpoints_key(int from, int to) { return std::uint64_t{1} * from << 32 | to; }

/// Returns the number of chunks in the larger buffer. That is the header's `nchunksperloop`, except
/// in rccl's gather and scatter, where the header counts only one rank's part.
int larger_buffer_chunks(const Schedule& schedule) {
  int chunks = std::max(schedule.chunks_per_loop, 1);
  if (schedule.kind == CollectiveKind::gather || schedule.kind == CollectiveKind::scatter)
    for (const Gpu& gpu : schedule.gpus)
      for (const BufferKind buffer : {BufferKind::input, BufferKind::output})
        if (gpu.declared(buffer) == std::int64_t{schedule.ranks} * schedule.chunks_per_loop)
          chunks = gpu.declared(buffer);
  return chunks;
}

void compute_step_shares(RoutedSchedule& routed, const Schedule& schedule,
                         std::span<const std::int64_t> elements) {
  if (elements.empty()) {
    routed.max_chunk_share = 1.0 / larger_buffer_chunks(schedule);
    for (const StepGraph::Node& node : routed.step_graph->nodes)
      routed.shares.push_back(
          node.step->type == StepType::nop ? 0 : node.step->count * routed.max_chunk_share);
    return;
  }
  const Reshard& reshard = schedule.boxes()->reshard;
  const std::int64_t buffer = std::max(
      {reshard.from().max_local_elements(), reshard.to().max_local_elements(), std::int64_t{1}});
  for (const std::int64_t moved : elements)
    routed.shares.push_back(static_cast<double>(moved) / static_cast<double>(buffer));
  routed.max_chunk_share = std::ranges::max(routed.shares);
}

/// Looks up each pair's route once, and adds links to the RoutedSchedule on first use.
class RouteResolver {
 public:
  RouteResolver(const Schedule& schedule, const Topology& topology, RoutedSchedule& routed)
      : schedule_(schedule), topology_(topology), routed_(routed) {}

  /// Sets the block's route and latency. `send` is any sending step of the block.
  void connect(RoutedSchedule::Block& block, int send) {
    const StepGraph& step_graph = *routed_.step_graph;
    const int from = step_graph.block_of(send).rank;
    const int to = step_graph.block_of(step_graph.nodes[send].receiver).rank;
    const int pair_id = pairs_.add(endpoints_key(from, to));
    if (pair_id == length(routes_)) routes_.push_back(route_of(send, from, to));

    const Route& route = routes_[pair_id];
    block.hop = hop_latency(route, routed_.protocol);
    for (const Link& link : route.links) {
      const int id = links_.add(endpoints_key(link.from, link.to));
      if (id == length(routed_.links)) routed_.links.push_back({.link = link});
      block.route.push_back(
          {id, usable_bandwidth(link, route.kind) * costs_of(routed_.protocol).payload});
    }
  }

 private:
  Route route_of(int send, int from, int to) {
    if (auto route = finder_.find(from, to)) return *std::move(route);
    throw ProgramError(Diagnostic{
        .place = FileLocation(schedule_.file, routed_.step_graph->step(send).line),
        .message = fmt::format("{} has no link from rank {} to rank {}, which {} needs",
                               topology_.name(), from, to, routed_.step_graph->describe(send)),
        .help = "name the topology that the schedule was made for"});
  }

  const Schedule& schedule_;
  const Topology& topology_;
  RoutedSchedule& routed_;
  RouteFinder finder_{topology_};
  KeyNumbering pairs_;
  std::vector<Route> routes_;
  KeyNumbering links_;
};

}  // namespace

RoutedSchedule::RoutedSchedule(const Schedule& schedule, const StepGraph& steps,
                               std::span<const std::int64_t> elements, const Topology& topology,
                               const CostModel& model)
    : step_graph(&steps),
      protocol(schedule.protocol),
      message_bytes(rules_of(model.target).message_bytes_of(protocol, schedule.kind)) {
  if (schedule.ranks != topology.ranks())
    throw UsageError(Diagnostic{.place = FileLocation(schedule.file),
                                .message = fmt::format("the schedule is for {}, but {} has {}",
                                                       pluralize(schedule.ranks, "rank"),
                                                       topology.name(), topology.ranks())});
  compute_step_shares(*this, schedule, elements);

  const double bandwidth = model.block_bandwidth_on(topology) * costs_of(protocol).payload;
  RouteResolver resolver(schedule, topology, *this);
  std::vector<double> link_us_per_byte;
  for (const StepGraph::Block& source : steps.blocks) {
    // A rank with more than `resident_blocks` thread blocks divides the bandwidth of that many
    // among all of them.
    const int competing_blocks = std::max(length(steps.gpus[source.rank]->blocks), resident_blocks);
    Block& block =
        blocks.emplace_back(Block{.bandwidth = bandwidth * resident_blocks / competing_blocks});
    double moved = 0;
    double sent = 0;
    for (int node = source.first; node < source.end; ++node) {
      moved += shares[node];
      if (steps.nodes[node].receiver == none) continue;
      if (block.route.empty()) resolver.connect(block, node);
      sent += shares[node];
    }
    us_per_byte = std::max(us_per_byte, microseconds(moved, block.bandwidth));
    link_us_per_byte.resize(links.size());
    for (const RouteLink& route_link : block.route) {
      links[route_link.link].share += sent;
      us_per_byte = std::max(us_per_byte, link_us_per_byte[route_link.link] +=
                                          microseconds(sent, route_link.bandwidth));
    }
  }
}

}  // namespace tutti
