#pragma once

#include <tutti/compiler/verify/verify.h>

#include <cstdint>

namespace tutti {

/// What a reshard costs, in elements, counted from its steps.
struct Traffic {
  std::int64_t received = 0;     ///< By all ranks together.
  std::int64_t max_sent = 0;     ///< By one rank.
  std::int64_t max_scratch = 0;  ///< On one rank, if each chunk were held whole.
};

/// Throws a UsageError unless the schedule is a reshard.
Traffic count_traffic(const VerifiedSchedule& schedule);

}  // namespace tutti
