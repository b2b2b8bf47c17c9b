#include <tutti/compiler/synthesis/cover.h>
#include <tutti/dsl/support/index.h>

#include <algorithm>
#include <limits>

namespace tutti::synthesis {

std::vector<int> cover(const std::vector<std::vector<double>>& costs, double run_cost,
                       int max_runs) {
  struct Cover {
    double cost = std::numeric_limits<double>::infinity();
    std::vector<int> options{};
  };
  const int sizes = length(costs[0]);
  std::vector<Cover> best(sizes + 1);  // of the first so many sizes, in the runs allowed so far
  best[0].cost = 0;
  for (int runs = 0; runs < std::min(max_runs, sizes); ++runs)
    for (int end = sizes; end > 0; --end)
      for (int option = 0; option < length(costs); ++option) {
        double run = run_cost;
        for (int first = end - 1; first >= 0; --first) {
          run += costs[option][first];
          if (best[first].cost + run >= best[end].cost) continue;
          best[end] = {best[first].cost + run, best[first].options};
          best[end].options.resize(end, option);
        }
      }
  return best.back().options;
}

}  // namespace tutti::synthesis
