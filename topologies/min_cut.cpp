// Computes each maximum flow with Dinic's algorithm, searching backward from the sink.
#include <tutti/dsl/support/index.h>
#include <tutti/topologies/min_cut.h>

#include <algorithm>
#include <utility>

namespace tutti {

void FlowNetwork::add(int from, int to, std::int64_t capacity) {
  edges_[std::min(from, to)].push_back(from < to ? Edge{to, capacity, 0} : Edge{from, 0, capacity});
}

/// Gives every two adjacent vertices one arc in each direction. With parallel arcs, the search
/// would walk the path behind them once for each.
void FlowNetwork::build_arcs() {
  std::vector<int> arc_to(arcs_.size(), none);  // an index into the current vertex's arcs
  for (int vertex = 0; vertex < length(arcs_); ++vertex) {
    for (const auto& [other, outgoing, incoming] : edges_[vertex]) {
      if (arc_to[other] == none) {
        arc_to[other] = length(arcs_[vertex]);
        arcs_[vertex].push_back({.from = other, .reverse = length(arcs_[other]), .residual = 0});
        arcs_[other].push_back({.from = vertex, .reverse = arc_to[other], .residual = 0});
      }
      Arc& arc = arcs_[vertex][arc_to[other]];
      arc.residual += incoming;
      arcs_[other][arc.reverse].residual += outgoing;
    }
    for (const Edge& edge : edges_[vertex]) arc_to[edge.other] = none;
  }
}

std::optional<std::vector<bool>> FlowNetwork::min_cut(int source, Sinks sinks, std::int64_t limit) {
  build_arcs();
  is_source_.assign(arcs_.size(), 0);
  supplies_.assign(arcs_.size(), 0);
  distances_.assign(arcs_.size(), none);
  current_arc_.assign(arcs_.size(), 0);
  make_source(source);

  std::optional<std::vector<bool>> best;
  const auto finish = [&](int sink) {
    if (is_source_[sink] != 0) return;
    if (const std::int64_t flow = push_flow(sink, limit); flow < limit) {
      limit = flow;
      std::vector<bool>& side = best.emplace(arcs_.size(), true);
      for (const int vertex : visited_) side[vertex] = false;
    }
    make_source(sink);
  };
  constexpr int run = 32;
  for (int stride = run << 10; stride > run; stride /= 2)
    for (int first = sinks.first; first < sinks.end; first += stride)
      for (int sink = first; sink < std::min(first + run, sinks.end); ++sink) {
        finish(sink);
        // If a sink beside a finished one has to search far, as on a ring, so would the next ones.
        if (sink > first && length(visited_) > 2 * run) break;
      }
  for (int sink = sinks.first; sink < sinks.end; ++sink) finish(sink);
  return best;
}

/// No flow ever enters a source, so the arcs out of it can be merged into their heads' supplies. A
/// switch then offers the flow of all finished ranks without a scan of its arcs.
void FlowNetwork::make_source(int vertex) {
  is_source_[vertex] = 1;
  for (const Arc& arc : arcs_[vertex])
    supplies_[arc.from] += std::exchange(arcs_[arc.from][arc.reverse].residual, 0);
}

/// Pushes flow to `sink` until it reaches `demand` or is maximal, and returns the amount.
std::int64_t FlowNetwork::push_flow(int sink, std::int64_t demand) {
  std::int64_t flow = 0;
  while (flow < demand && build_level_graph(sink, demand - flow))
    flow += pull_blocking_flow(sink, demand - flow);
  return flow;
}

/// Builds the level graph by a breadth-first search backward from `sink`, and returns whether it
/// found any supply. The search stops once it has found `demand`. If it finds none, `visited_` is
/// the sink's side of a minimum cut.
bool FlowNetwork::build_level_graph(int sink, std::int64_t demand) {
  for (const int vertex : visited_) distances_[vertex] = none;
  visited_.clear();
  std::int64_t supply = 0;
  const auto visit = [&](int vertex, int distance) {
    visited_.push_back(vertex);
    distances_[vertex] = distance;
    current_arc_[vertex] = 0;
    supply += std::min(supplies_[vertex], demand - supply);
  };
  visit(sink, 0);
  for (std::size_t i = 0; i < visited_.size() && supply < demand; ++i) {
    const int vertex = visited_[i];
    arcs_examined_ += length(arcs_[vertex]);
    for (const Arc& arc : arcs_[vertex])
      if (arc.residual > 0 && distances_[arc.from] == none) visit(arc.from, distances_[vertex] + 1);
  }
  return supply > 0;
}

/// Pulls at most `demand` to `sink` through the level graph, and returns the amount. A vertex takes
/// its own supply, and asks the next level for the rest. One walk along a path thus collects the
/// supplies of all its vertices.
std::int64_t FlowNetwork::pull_blocking_flow(int sink, std::int64_t demand) {
  const auto enter = [&](int vertex, std::int64_t wanted) {
    const std::int64_t own = std::min(supplies_[vertex], wanted);
    supplies_[vertex] -= own;
    path_.push_back({vertex, wanted, own});
  };
  for (enter(sink, demand);; ++arcs_examined_) {
    const auto [vertex, wanted, received] = path_.back();
    if (received < wanted && current_arc_[vertex] < length(arcs_[vertex])) {
      const Arc& arc = arcs_[vertex][current_arc_[vertex]];
      if (arc.residual > 0 && distances_[arc.from] == distances_[vertex] + 1)
        enter(arc.from, std::min(arc.residual, wanted - received));
      else
        ++current_arc_[vertex];
      continue;
    }
    path_.pop_back();
    if (path_.empty()) return received;
    Pull& parent = path_.back();
    Arc& arc = arcs_[parent.vertex][current_arc_[parent.vertex]];
    arc.residual -= received;
    arcs_[vertex][arc.reverse].residual += received;
    parent.received += received;
    if (received < wanted) ++current_arc_[parent.vertex];
  }
}

}  // namespace tutti
