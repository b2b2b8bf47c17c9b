// Counts the data that a reshard's schedule moves, and the scratch that it needs.
#pragma once

#include <tutti/compiler/verify/verify.h>
#include <tutti/dsl/api.h>

#include <cstdint>

namespace tutti {

/// The cost of a reshard in tensor elements, counted from the steps of its schedule.
struct Traffic {
  std::int64_t received = 0;  ///< Total over all ranks.
  std::int64_t max_sent = 0;  ///< The most that any one rank sends.
  /// The most scratch on any one rank. Each scratch chunk counts as the most elements that any step
  /// stores in it, although the runtime may hold only one slice of a chunk at a time.
  std::int64_t max_scratch = 0;
};

/// Throws a UsageError if the schedule is not a reshard, or if a total overflows 64 bits.
TUTTI_PRIVATE_API Traffic count_traffic(const VerifiedSchedule& schedule);

}  // namespace tutti
