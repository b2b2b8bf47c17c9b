// Computes each maximum flow with Dinic's algorithm, searching backward from the sink.
#include <tutti/dsl/support/index.h>
#include <tutti/topologies/min_cut.h>

#include <algorithm>

namespace tutti {

void FlowNetwork::add(int from, int to, std::int64_t capacity) {
  arcs_[to].push_back({.from = from, .reverse = length(arcs_[from]), .residual = capacity});
  arcs_[from].push_back({.from = to, .reverse = length(arcs_[to]) - 1, .residual = 0});
}

std::optional<std::vector<bool>> FlowNetwork::min_cut(int source, Sinks sinks,
                                                      std::int64_t limit) && {
  is_source_.assign(arcs_.size(), 0);
  is_source_[source] = 1;
  distances_.assign(arcs_.size(), none);
  current_arc_.assign(arcs_.size(), 0);

  std::optional<std::vector<bool>> best;
  for (int sink = sinks.first; sink < sinks.end; is_source_[sink++] = 1) {
    if (sink == source) continue;
    if (const std::int64_t flow = push_flow(sink, limit); flow < limit) {
      limit = flow;
      std::vector<bool>& side = best.emplace(arcs_.size(), true);
      for (const int vertex : visited_) side[vertex] = false;
    }
  }
  return best;
}

/// Pushes flow to `sink` until it reaches `demand` or is maximal, and returns the amount.
std::int64_t FlowNetwork::push_flow(int sink, std::int64_t demand) {
  std::int64_t flow = 0;
  while (flow < demand && build_level_graph(sink, demand - flow))
    for (std::int64_t more = 1; more > 0 && flow < demand; flow += more)
      more = augment(sink, demand - flow);
  return flow;
}

/// Builds the level graph by a breadth-first search backward from `sink`, and returns whether it
/// reached a source. The search stops once the arcs found from sources can carry `demand`. If it
/// reaches no source, `visited_` is the sink's side of a minimum cut.
bool FlowNetwork::build_level_graph(int sink, std::int64_t demand) {
  for (const int vertex : visited_) distances_[vertex] = none;
  visited_.assign(1, sink);
  distances_[sink] = 0;
  std::int64_t supply = 0;
  for (std::size_t i = 0; i < visited_.size() && supply < demand; ++i) {
    const int vertex = visited_[i];
    for (const Arc& arc : arcs_[vertex]) {
      if (arc.residual == 0 || distances_[arc.from] != none) continue;
      if (is_source_[arc.from] != 0) {
        supply += std::min(arc.residual, demand - supply);
      } else {
        distances_[arc.from] = distances_[vertex] + 1;
        visited_.push_back(arc.from);
      }
    }
  }
  for (const int vertex : visited_) current_arc_[vertex] = 0;
  return supply > 0;
}

/// Augments the flow along one path of the level graph by at most `demand`. Returns the amount, or
/// 0 if no path is left.
std::int64_t FlowNetwork::augment(int sink, std::int64_t demand) {
  const auto arc_into = [&](int vertex) -> Arc& { return arcs_[vertex][current_arc_[vertex]]; };
  for (path_.assign(1, sink); is_source_[path_.back()] == 0;) {
    const int at = path_.back();
    if (current_arc_[at] == length(arcs_[at])) {
      path_.pop_back();
      if (path_.empty()) return 0;
      ++current_arc_[path_.back()];
    } else if (const Arc& arc = arc_into(at);
               arc.residual > 0 &&
               (is_source_[arc.from] != 0 || distances_[arc.from] == distances_[at] + 1)) {
      path_.push_back(arc.from);
    } else {
      ++current_arc_[at];
    }
  }
  path_.pop_back();
  for (const int vertex : path_) demand = std::min(demand, arc_into(vertex).residual);
  for (const int vertex : path_) {
    Arc& arc = arc_into(vertex);
    arc.residual -= demand;
    arcs_[arc.from][arc.reverse].residual += demand;
  }
  return demand;
}

}  // namespace tutti
