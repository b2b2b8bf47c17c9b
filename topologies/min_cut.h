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

  explicit FlowNetwork(int vertices) : arcs_(vertices) {}

  /// Adds a directed arc.
  void add(int from, int to, std::int64_t capacity);

  /// Finds the smallest cut that separates `source` from at least one of `sinks`. Returns, for each
  /// vertex, whether it is on the source's side, or nullopt if no cut is smaller than `limit`.
  ///
  /// The sinks are processed in order. As in the Hao-Orlin algorithm, a finished sink becomes a
  /// source and the flow is kept, so that the next sink finds most of its flow nearby.
  std::optional<std::vector<bool>> min_cut(int source, Sinks sinks, std::int64_t limit) &&;

 private:
  struct Arc {
    int from;
    int reverse;            // the index of the reverse arc in `arcs_[from]`
    std::int64_t residual;  // residual capacity
  };

  std::int64_t push_flow(int sink, std::int64_t demand);
  bool build_level_graph(int sink, std::int64_t demand);
  std::int64_t augment(int sink, std::int64_t demand);

  std::vector<std::vector<Arc>> arcs_;  // incoming arcs, indexed by vertex
  std::vector<char> is_source_;
  std::vector<int> distances_;    // indexed by vertex: the distance to the sink
  std::vector<int> visited_;      // the vertices that have a distance
  std::vector<int> current_arc_;  // indexed by vertex: the first arc not known to be a dead end
  std::vector<int> path_;
};

}  // namespace tutti
