// The measurement loop of `tutti bench`.
#pragma once

#include <tutti/tools/workload/seeded_data.h>

#include <functional>
#include <vector>

namespace tutti::cli {

struct Timing {
  double microseconds = 0;  ///< Median over the calls. A call takes as long as its slowest rank.
  WrongElements wrong{};    ///< Wrong elements of the last call, on all ranks.
};

/// Times the candidates in alternation on the same buffers, for about 0.2 s in all, and returns one
/// Timing for each. A candidate is a function that makes one collective call. Except on GPUs, the
/// input is rewritten before every call. If `change_arguments` is set, it runs untimed before each
/// round of the candidates. Every rank must call this function.
std::vector<Timing> time_interleaved(Communicator& communicator, const RankBuffers& buffers,
                                     const SeededData& data,
                                     const std::vector<std::function<void()>>& candidates,
                                     const std::function<void()>& change_arguments = {});

}  // namespace tutti::cli
