#include <tutti/tests/support/testing.h>
#include <tutti/topologies/routes.h>

namespace tutti::test {
namespace {

TEST_CASE("each GPU of an NDv2 has six NVLinks to four neighbours") {
  const Topology machine = ndv2();
  for (int from = 0; from < machine.ranks(); ++from) {
    int neighbours = 0;
    double bandwidth = 0;
    for (int to = 0; to < machine.ranks(); ++to)
      if (const auto link = machine.link(from, to)) {
        ++neighbours;
        bandwidth += link->bandwidth;
      }
    CHECK(neighbours == 4);
    CHECK(bandwidth == 6 * 25);
  }
}

TEST_CASE("topologies are found by name") {
  CHECK(find_topology("NDv2").ranks() == 8);
  CHECK(find_topology("full:3").linked(2, 0));
  CHECK(!find_topology("full:3").linked(2, 2));
  CHECK(error_of<UsageError>([] { find_topology("ndv"); }) ==
        "error: unknown topology 'ndv'\nhelp: did you mean 'ndv2'?");
  for (const char* name : {"full", "full:0", "full:x", "full:99999999999"})
    CHECK(error_of<UsageError>([&] { find_topology(name); }) ==
          Containing("needs a number of ranks from 1 to 16384"));
}

TEST_CASE("routes follow the links") {
  CHECK(shortest_path(ndv2(), 0, 5).size() == 3);
  CHECK(find_ring(full(4)) == std::vector{0, 1, 2, 3});
  const std::vector<int> ring = find_ring(ndv2());
  REQUIRE(ring.size() == 8);
  for (std::size_t i = 0; i < ring.size(); ++i) CHECK(ndv2().linked(ring[i], ring[(i + 1) % 8]));

  const Topology line("line", 3, {{.from = 0, .to = 1}, {.from = 1, .to = 2}});
  CHECK(shortest_path(line, 0, 2) == std::vector{0, 1, 2});
  CHECK(shortest_path(line, 2, 0).empty());
  CHECK(error_of<ProgramError>([&] { find_ring(line); }) ==
        Containing("found no ring through all ranks of line"));
}

}  // namespace
}  // namespace tutti::test
