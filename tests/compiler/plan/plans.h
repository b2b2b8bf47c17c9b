// Schedules and lowering options that the tests of the lowering and of its verifier share.
#pragma once

#include <tutti/compiler/lower_to_plan.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

#include <array>
#include <string>

namespace tutti::test {

inline constexpr LoweringOptions direct_access{.access = AccessMode::direct};
inline constexpr LoweringOptions staged_access{.access = AccessMode::staged};
inline constexpr LoweringOptions staged_with_flags{.sync = SyncMode::flags};
inline constexpr LoweringOptions direct_loads{.access = AccessMode::direct,
                                              .initiator = Initiator::receiver};
inline constexpr LoweringOptions staged_loads{.initiator = Initiator::receiver};

/// Every legal combination of access mode, synchronization mode and initiator.
inline constexpr std::array all_modes{direct_access, staged_access, staged_with_flags, direct_loads,
                                      staged_loads};

inline std::string describe(const LoweringOptions& options) {
  return std::string(name(options.access)) +
         (options.sync == SyncMode::flags ? ", flags" : ", signals") +
         (options.initiator == Initiator::sender ? ", sender" : ", receiver") + ", limits " +
         std::to_string(options.max_sources) + " and " + std::to_string(options.max_targets);
}

/// Lowers the schedule, in place if it allows that and out of place if not.
inline ExecutionPlan lowered(const VerifiedSchedule& schedule, const LoweringOptions& options) {
  return lower_to_plan(schedule, build_dataflow(schedule, schedule.allows(true)), options);
}

}  // namespace tutti::test
