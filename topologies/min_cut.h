#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace tutti {

class FlowNetwork {
 public:
  struct Sinks {
    int first;
    int end;
  };

  explicit FlowNetwork(int vertices) : arcs_(vertices) {}

  void add(int from, int to, std::int64_t capacity);

  /// The least cut that parts `source` from one of the `sinks`, if that is less than
  /// `limit`: by vertex, whether it is on the source's side.
  ///
  /// The sinks take turns. One that has had its turn joins the source and the flow stays, as in the
  /// method of Hao and Orlin, so the next finds most of what it needs close by.
  std::optional<std::vector<bool>> min_cut(int source, Sinks sinks, std::int64_t limit) &&;

 private:
  struct Arc {
    int from;
    int twin;  // where the arc that runs the other way is, among those into `from`
    std::int64_t room;
  };

  std::int64_t draw(int sink, std::int64_t wanted);
  bool measure_distances(int sink, std::int64_t wanted);
  std::int64_t augment(int sink, std::int64_t wanted);

  std::vector<std::vector<Arc>> arcs_;  // by the vertex that they enter
  std::vector<char> is_source_;
  std::vector<int> distances_;  // to the sink
  std::vector<int> measured_;   // the vertices that have one
  std::vector<int> tried_;      // by vertex: how many of its arcs lead nowhere
  std::vector<int> path_;
};

}  // namespace tutti
