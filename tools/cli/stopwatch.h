#pragma once

#include <tutti/tools/workload/seeded_data.h>

#include <functional>
#include <vector>

namespace tutti::cli {

struct Timing {
  double microseconds = 0;  ///< Of the median call, where a call's time is its slowest rank's.
  WrongElements wrong{};    ///< On all ranks, in the last call.
};

/// Lets the contenders take turns on the same buffers, for about 0.2 s. On the host, the input is
/// written anew before every call. All ranks call this together.
std::vector<Timing> time_turns(Communicator& communicator, const RankBuffers& buffers,
                               const SeededData& data,
                               const std::vector<std::function<void()>>& contenders);

}  // namespace tutti::cli
