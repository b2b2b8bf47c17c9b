// Finds the best way to divide the bandwidth of shared links among pairs of ranks, by linear
// programming.
#pragma once

#include <tutti/compiler/synthesis/rank_graph.h>

#include <optional>
#include <vector>

namespace tutti::synthesis {

struct BandwidthShares {
  std::vector<double> bandwidths{};  ///< Indexed by pair, in GB/s.
  double rate = 0;                   ///< The rate at which each root can then send, in GB/s.
};

/// Divides each link among the pairs whose routes use it, so that the roots can broadcast at the
/// highest rate that fixed routes allow. Returns nullopt if the problem is too large, or if the
/// solver finds no optimum within its work budget.
std::optional<BandwidthShares> solve_bandwidth_lp(const RankGraph& graph,
                                                  const std::vector<int>& roots);

}  // namespace tutti::synthesis
