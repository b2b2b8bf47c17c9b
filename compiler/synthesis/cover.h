#pragma once

#include <vector>

namespace tutti::synthesis {

/// `costs[option][size]` is what an option loses at a size. Gives an option for each size, with the
/// least sum of those losses and of `run_cost` for each run of one option, in at most `max_runs`.
std::vector<int> cover(const std::vector<std::vector<double>>& costs, double run_cost,
                       int max_runs);

}  // namespace tutti::synthesis
