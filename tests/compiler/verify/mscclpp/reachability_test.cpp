// Tests the work of the search for a path between two events.
#include <tutti/compiler/verify/mscclpp/reachability.h>
#include <tutti/tests/support/testing.h>

namespace tutti::test {
namespace {

/// Returns the events of a ring. Event `level * ranks + rank` follows the previous level of its own
/// rank and of the rank before it.
mscclpp::EventGraph ring_of_events(int ranks) {
  mscclpp::EventGraph graph{.ranks = ranks, .agents = ranks};
  for (int level = 0; level <= ranks; ++level)
    for (int rank = 0; rank < ranks; ++rank) {
      graph.events.push_back({.rank = rank, .agent = rank, .is_join = true});
      const int previous = (level - 1) * ranks;
      graph.predecessors.append(
          level == 0 ? std::vector<int>()
                     : std::vector{previous + rank, previous + (rank + ranks - 1) % ranks});
    }
  graph.late_predecessors.resize(graph.events.size());
  return graph;
}

TEST_CASE("a path around a ring is found with work in proportion to its length") {
  constexpr int ranks = 200;
  const mscclpp::EventGraph graph = ring_of_events(ranks);
  constexpr int first = ranks;  // Level 1 of rank 0.
  constexpr int last = ranks * ranks + ranks - 1;

  mscclpp::WorkBudget small(0);
  small.spend(limits::base_plan_work - 10LL * ranks);
  CHECK(mscclpp::Reachability(graph, 1, small).happens_before(first, last));

  // One level earlier, the last rank is one hop too far.
  mscclpp::WorkBudget ample(0);
  CHECK(!mscclpp::Reachability(graph, 1, ample).happens_before(first, last - ranks));
}

}  // namespace
}  // namespace tutti::test
