// Uses every public name of release 0.1 that now has another spelling.
#include <tutti/compiler/compile.h>
#include <tutti/dsl/tensor/layout.h>
#include <tutti/runtime/communicator.h>
#include <tutti/tests/support/testing.h>
#include <tutti/topologies/catalog.h>

#include <type_traits>

namespace tutti::test {
namespace {

static_assert(std::is_same_v<Pattern, CollectiveKind>);
static_assert(std::is_same_v<Shape, CollectiveConfig>);
static_assert(std::is_same_v<Here, SourceLocation>);
static_assert(std::is_same_v<Place, FileLocation>);
static_assert(std::is_same_v<Blueprint, TopologyDesc>);
static_assert(std::is_same_v<Loading, TargetSupport>);
static_assert(std::is_same_v<Rejection, VerificationError>);
static_assert(std::is_same_v<Choice, AlgorithmChoice>);
static_assert(pattern_names[static_cast<int>(Pattern::scatter)] == "scatter");

TEST_CASE("the old names of a collective's members work") {
  CHECK(find_pattern("reduce_scatter") == Pattern::reducescatter);

  const Collective collective = gather(Shape{.ranks = 4, .chunks = 2, .root = 3});
  CHECK(collective.pattern() == Pattern::gather);
  CHECK(collective.shape().chunks == 2);
  CHECK(collective.most_parts() == Parts{.input = 1, .output = 4});
  CHECK(collective.gives_input(0));
  CHECK(!collective.asks_output(0));
  CHECK(collective.reshaped({.ranks = 4, .root = 0}).asks_output(0));
}

TEST_CASE("the old names for locations, layouts and topologies work") {
  const Place place = place_of(Here::current());
  CHECK(place.line == __LINE__ - 1);
  CHECK(Layout::parse("5x2", "2", "S(0)").most_local_elements() == 6);
  CHECK(full(3).blueprint().ranks == 3);
}

}  // namespace
}  // namespace tutti::test
