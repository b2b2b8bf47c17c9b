#include <tutti/compiler/synthesis/cover.h>
#include <tutti/tests/support/testing.h>

namespace tutti::test {
namespace {

TEST_CASE("a cover has as many runs as pay, and no more than are allowed") {
  const std::vector<std::vector<double>> losses{{0, 1, 9, 9}, {2, 0, 0, 5}, {9, 9, 3, 0}};
  CHECK(synthesis::cover(losses, 0.1, 4) == std::vector{0, 1, 1, 2});
  CHECK(synthesis::cover(losses, 0.1, 2) == std::vector{1, 1, 1, 2});
  CHECK(synthesis::cover(losses, 3, 4) == std::vector{1, 1, 1, 2});
  CHECK(synthesis::cover(losses, 6, 4) == std::vector{1, 1, 1, 1});
}

}  // namespace
}  // namespace tutti::test
