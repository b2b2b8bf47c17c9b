// Validates the buffers and options of a call against its plan.
#pragma once

#include <tutti/runtime/comm/loaded_schedule.h>

namespace tutti {

/// Returns the arguments for the executor, without their history hash. Throws a UsageError unless
/// the buffers have the sizes, type, alignment and in-place mode that the plan needs.
CallArgs check_arguments(const Plan::State& plan, int rank, const Input& input,
                         const Output& output, const RunOptions& options);

}  // namespace tutti
