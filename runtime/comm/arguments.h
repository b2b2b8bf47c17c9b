#pragma once

#include <tutti/runtime/comm/loaded_schedule.h>

namespace tutti {

/// Throws a UsageError unless the buffers have the sizes and the in-place mode that the plan needs.
CallArgs check_arguments(const Plan::State& plan, int rank, const Input& input,
                         const Output& output, const RunOptions& options);

}  // namespace tutti
