// Tests that the built-in programs refuse a size past the limits before they record anything.
#include <tutti/dsl/chunk_graph.h>
#include <tutti/dsl/limits.h>
#include <tutti/programs/registry.h>
#include <tutti/programs/size_check.h>
#include <tutti/tests/support/testing.h>
#include <tutti/topologies/catalog.h>

#include <array>

namespace tutti::test {
namespace {

Topology topology_of_size(int ranks, bool has_nodes) {
  return has_nodes ? find_topology("full:2", {.nodes = ranks / 2}) : full(ranks);
}

/// Returns the operations that `program` would record on `ranks` ranks, from a parabola through
/// three small sizes. That is exact for every program whose count is a polynomial.
std::int64_t extrapolated_operations(const ProgramEntry& program, int ranks, bool has_nodes) {
  constexpr int step = 8;
  std::array<std::int64_t, 3> counts{};
  for (int i = 0; i < 3; ++i)
    counts[i] =
        std::ssize(program.record(topology_of_size((i + 1) * step, has_nodes)).graph().operations);
  const std::int64_t steps = ranks / step - 1;
  return counts[0] + steps * (counts[1] - counts[0]) +
         steps * (steps - 1) / 2 * (counts[2] - 2 * counts[1] + counts[0]);
}

TEST_CASE("a built-in program with too many operations says how many, before it records them") {
  constexpr int ranks = 4096;  // The most at which a rank may have a chunk for every rank.
  int refused = 0;
  for (const ProgramEntry& program : all_programs())
    for (const bool has_nodes : {false, true}) {
      if (program.name == "allreduce_ndv2") continue;
      INFO(program.name, " ", has_nodes);
      const std::int64_t operations = extrapolated_operations(program, ranks, has_nodes);
      if (operations <= limits::operations) continue;
      const std::string error =
          error_of<ProgramError>([&] { program.record(topology_of_size(ranks, has_nodes)); });
      const std::string prefix = "the program needs at least ";
      REQUIRE(error == Containing(prefix));
      const std::int64_t stated = std::stoll(error.substr(error.find(prefix) + prefix.size()));
      CHECK(stated <= operations);
      CHECK(stated >= operations - 2LL * ranks);
      ++refused;
    }
  CHECK(refused >= 20);
}

TEST_CASE("a size is refused only past a limit") {
  require_size_within_limits({limits::operations, limits::moved_chunks});
  CHECK(error_of<ProgramError>([] { require_size_within_limits({limits::operations + 1}); }) ==
        Containing("at least 8388609 sends and reductions, past the limit of 8388608"));
  CHECK(error_of<ProgramError>([] {
          find_program("allreduce_hierarchical").record(find_topology("full:8", {.nodes = 512}));
        }) == Containing("at least 33546240 moved chunks, past the limit of 16777216"));
}

}  // namespace
}  // namespace tutti::test
