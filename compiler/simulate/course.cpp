#include <tutti/compiler/schedule/targets.h>
#include <tutti/compiler/simulate/course.h>
#include <tutti/dsl/support/numbering.h>
#include <tutti/dsl/support/text.h>
#include <tutti/dsl/tensor/box_table.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti {
namespace {

std::uint64_t key(int from, int to) { return std::uint64_t{1} * from << 32 | to; }

/// In rccl's gather and scatter, the larger buffer has more chunks than the header says.
int buffer_chunks(const Schedule& schedule) {
  int chunks = std::max(schedule.chunks_per_loop, 1);
  if (schedule.kind == CollectiveKind::gather || schedule.kind == CollectiveKind::scatter)
    for (const Gpu& gpu : schedule.gpus)
      for (const BufferKind buffer : {BufferKind::input, BufferKind::output})
        if (gpu.declared(buffer) == std::int64_t{schedule.ranks} * schedule.chunks_per_loop)
          chunks = gpu.declared(buffer);
  return chunks;
}

void weigh_steps(Course& course, const Schedule& schedule, std::span<const std::int64_t> elements) {
  if (elements.empty()) {
    course.largest_chunk = 1.0 / buffer_chunks(schedule);
    for (const StepGraph::Node& node : course.step_graph->nodes)
      course.shares.push_back(
          node.step->type == StepType::nop ? 0 : node.step->count * course.largest_chunk);
    return;
  }
  const Reshard& reshard = schedule.boxes()->reshard;
  const std::int64_t buffer = std::max(
      {reshard.from().max_local_elements(), reshard.to().max_local_elements(), std::int64_t{1}});
  for (const std::int64_t moved : elements)
    course.shares.push_back(static_cast<double>(moved) / static_cast<double>(buffer));
  course.largest_chunk = std::ranges::max(course.shares);
}

/// Finds each route once, and numbers the links as they come.
class Router {
 public:
  Router(const Schedule& schedule, const Topology& topology, Course& course)
      : schedule_(schedule), topology_(topology), course_(course) {}

  /// `send` is one of the block's steps.
  void connect(Course::Block& block, int send) {
    const StepGraph& step_graph = *course_.step_graph;
    const int from = step_graph.block_of(send).rank;
    const int to = step_graph.block_of(step_graph.nodes[send].receiver).rank;
    const int number = pairs_.add(key(from, to));
    if (number == length(routes_)) routes_.push_back(route_of(send, from, to));

    const Route& route = routes_[number];
    block.hop = hop_latency(route, course_.protocol);
    for (const Link& link : route.links) {
      const int id = links_.add(key(link.from, link.to));
      if (id == length(course_.links)) course_.links.push_back({.link = link});
      block.route.push_back(
          {id, usable_bandwidth(link, route.kind) * costs_of(course_.protocol).payload});
    }
  }

 private:
  Route route_of(int send, int from, int to) const {
    if (auto route = find_route(topology_, from, to)) return *std::move(route);
    throw ProgramError(Diagnostic{
        .place = FileLocation(schedule_.file, course_.step_graph->step(send).line),
        .message = fmt::format("{} has no link from rank {} to rank {}, which {} needs",
                               topology_.name(), from, to, course_.step_graph->describe(send)),
        .help = "name the topology that the schedule was made for"});
  }

  const Schedule& schedule_;
  const Topology& topology_;
  Course& course_;
  Numbering pairs_;
  std::vector<Route> routes_;
  Numbering links_;
};

}  // namespace

Course::Course(const Schedule& schedule, const StepGraph& steps,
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
  weigh_steps(*this, schedule, elements);

  const double bandwidth = model.block_bandwidth_on(topology) * costs_of(protocol).payload;
  Router router(schedule, topology, *this);
  std::vector<double> link_paces;
  for (const StepGraph::Block& source : steps.blocks) {
    // Blocks beyond the multiprocessors share them.
    const int crowd = std::max(length(steps.gpus[source.rank]->blocks), resident_blocks);
    Block& block = blocks.emplace_back(Block{.bandwidth = bandwidth * resident_blocks / crowd});
    double moved = 0;
    double sent = 0;
    for (int node = source.first; node < source.end; ++node) {
      moved += shares[node];
      if (steps.nodes[node].receiver == none) continue;
      if (block.route.empty()) router.connect(block, node);
      sent += shares[node];
    }
    pace = std::max(pace, microseconds(moved, block.bandwidth));
    link_paces.resize(links.size());
    for (const Leg& leg : block.route) {
      links[leg.link].share += sent;
      pace = std::max(pace, link_paces[leg.link] += microseconds(sent, leg.bandwidth));
    }
  }
}

}  // namespace tutti
