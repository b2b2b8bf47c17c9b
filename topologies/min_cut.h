// Minimum cuts in a directed graph with integer capacities.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace tutti {

class FlowNetwork {
 public:
  /// The vertices in [first, end).
  struct Sinks {
    int first;
    int end;
  };

  explicit FlowNetwork(int vertices) : edges_(vertices), arcs_(vertices) {}

  /// Adds a directed arc.
  void add(int from, int to, std::int64_t capacity);

  /// Finds the smallest cut that separates `source` from at least one of `sinks`. Returns, for each
  /// vertex, whether it is on the source's side, or nullopt if no cut is smaller than `limit`.
  ///
  /// As in the Hao-Orlin algorithm, a finished sink becomes a source and the flow is kept. The
  /// sinks are taken in runs of consecutive vertices. The first runs are spread over the whole
  /// range, so that each later sink finds its flow nearby.
  /// The call uses up the capacities, so a network serves only one.
  std::optional<std::vector<bool>> min_cut(int source, Sinks sinks, std::int64_t limit);

  /// Returns the work that `min_cut` took.
  std::int64_t arcs_examined() const { return arcs_examined_; }

 private:
  /// An added arc, as its lower-numbered end sees it.
  struct Edge {
    int other;
    std::int64_t outgoing;
    std::int64_t incoming;
  };

  struct Arc {
    int from;
    int reverse;            // the index of the reverse arc in `arcs_[from]`
    std::int64_t residual;  // residual capacity
  };

  /// A vertex on the path of the depth-first search.
  struct Pull {
    int vertex;
    std::int64_t wanted;
    std::int64_t received = 0;
  };

  void build_arcs();
  void make_source(int vertex);
  std::int64_t push_flow(int sink, std::int64_t demand);
  bool build_level_graph(int sink, std::int64_t demand);
  std::int64_t pull_blocking_flow(int sink, std::int64_t demand);

  std::vector<std::vector<Edge>> edges_;  // indexed by vertex
  std::vector<std::vector<Arc>> arcs_;    // incoming arcs, indexed by vertex
  std::vector<char> is_source_;
  /// Indexed by vertex: the residual capacity of all its arcs from sources. Those arcs keep none.
  std::vector<std::int64_t> supplies_;
  std::vector<int> distances_;    // indexed by vertex: the distance to the sink
  std::vector<int> visited_;      // the vertices that have a distance
  std::vector<int> current_arc_;  // indexed by vertex: the first arc not known to be a dead end
  std::vector<Pull> path_;
  std::int64_t arcs_examined_ = 0;
};

}  // namespace tutti
