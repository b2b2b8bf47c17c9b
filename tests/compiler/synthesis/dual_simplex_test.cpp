// Tests the linear program solver.
#include <tutti/compiler/synthesis/dual_simplex.h>
#include <tutti/tests/support/testing.h>

#include <array>

namespace tutti::test {
namespace {

TEST_CASE("the dual simplex solver reoptimizes after each constraint, and detects infeasibility") {
  synthesis::DualSimplex simplex({2, 3});
  std::int64_t work = 1000;
  const auto solves_to = [&](std::array<double, 2> weights, double lower_bound, double x,
                             double y) {
    simplex.add_constraint(weights, lower_bound);
    return simplex.solve(work) && simplex.values()[0] == doctest::Approx(x) &&
           simplex.values()[1] == doctest::Approx(y);
  };
  CHECK(solves_to({1, 1}, 4, 4, 0));
  CHECK(solves_to({1, 3}, 6, 3, 1));
  CHECK(solves_to({-1, 0}, -1, 1, 3));
  simplex.add_constraint(std::array{0.0, -1.0}, -2);
  CHECK(!simplex.solve(work));
}

TEST_CASE("the dual simplex solver stops when its work budget is spent") {
  synthesis::DualSimplex simplex({1});
  simplex.add_constraint(std::array{1.0}, 1);
  std::int64_t work = 0;
  CHECK(!simplex.solve(work));
}

}  // namespace
}  // namespace tutti::test
