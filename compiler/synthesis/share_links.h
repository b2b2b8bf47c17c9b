#pragma once

#include <tutti/compiler/synthesis/fabric.h>

#include <optional>
#include <vector>

namespace tutti::synthesis {

struct Shares {
  std::vector<double> bandwidths{};  ///< By pair, in GB/s.
  double rate = 0;                   ///< What each root can then send.
};

/// Shares each link among the pairs whose route takes it, for the best rate that fixed routes
/// allow. Gives nothing where that is too much work.
std::optional<Shares> share_links(const Fabric& fabric, const std::vector<int>& roots);

}  // namespace tutti::synthesis
