// Dinic's algorithm, searching back from the sink.
#include <tutti/dsl/support/index.h>
#include <tutti/topologies/min_cut.h>

#include <algorithm>

namespace tutti {

void FlowNetwork::add(int from, int to, std::int64_t capacity) {
  arcs_[to].push_back({.from = from, .twin = length(arcs_[from]), .room = capacity});
  arcs_[from].push_back({.from = to, .twin = length(arcs_[to]) - 1, .room = 0});
}

std::optional<std::vector<bool>> FlowNetwork::min_cut(int source, Sinks sinks,
                                                      std::int64_t limit) && {
  is_source_.assign(arcs_.size(), 0);
  is_source_[source] = 1;
  distances_.assign(arcs_.size(), none);
  tried_.assign(arcs_.size(), 0);

  std::optional<std::vector<bool>> least;
  for (int sink = sinks.first; sink < sinks.end; is_source_[sink++] = 1) {
    if (sink == source) continue;
    if (const std::int64_t flow = draw(sink, limit); flow < limit) {
      limit = flow;
      std::vector<bool>& side = least.emplace(arcs_.size(), true);
      for (const int vertex : measured_) side[vertex] = false;
    }
  }
  return least;
}

std::int64_t FlowNetwork::draw(int sink, std::int64_t wanted) {
  std::int64_t flow = 0;
  while (flow < wanted && measure_distances(sink, wanted - flow))
    for (std::int64_t more = 1; more > 0 && flow < wanted; flow += more)
      more = augment(sink, wanted - flow);
  return flow;
}

/// Until the arcs from sources that it has met have room for what is wanted. Where it meets none,
/// it has measured the sink's side of the cut.
bool FlowNetwork::measure_distances(int sink, std::int64_t wanted) {
  for (const int vertex : measured_) distances_[vertex] = none;
  measured_.assign(1, sink);
  distances_[sink] = 0;
  std::int64_t offered = 0;
  for (std::size_t i = 0; i < measured_.size() && offered < wanted; ++i) {
    const int vertex = measured_[i];
    for (const Arc& arc : arcs_[vertex]) {
      if (arc.room == 0 || distances_[arc.from] != none) continue;
      if (is_source_[arc.from] != 0) {
        offered += std::min(arc.room, wanted - offered);
      } else {
        distances_[arc.from] = distances_[vertex] + 1;
        measured_.push_back(arc.from);
      }
    }
  }
  for (const int vertex : measured_) tried_[vertex] = 0;
  return offered > 0;
}

/// Fills one path, each arc of which comes from further away or from a source.
std::int64_t FlowNetwork::augment(int sink, std::int64_t wanted) {
  const auto arc_into = [&](int vertex) -> Arc& { return arcs_[vertex][tried_[vertex]]; };
  for (path_.assign(1, sink); is_source_[path_.back()] == 0;) {
    const int at = path_.back();
    if (tried_[at] == length(arcs_[at])) {
      path_.pop_back();
      if (path_.empty()) return 0;
      ++tried_[path_.back()];
    } else if (const Arc& arc = arc_into(at);
               arc.room > 0 &&
               (is_source_[arc.from] != 0 || distances_[arc.from] == distances_[at] + 1)) {
      path_.push_back(arc.from);
    } else {
      ++tried_[at];
    }
  }
  path_.pop_back();
  for (const int vertex : path_) wanted = std::min(wanted, arc_into(vertex).room);
  for (const int vertex : path_) {
    Arc& arc = arc_into(vertex);
    arc.room -= wanted;
    arcs_[arc.from][arc.twin].room += wanted;
  }
  return wanted;
}

}  // namespace tutti
