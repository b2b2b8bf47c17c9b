// Validates the buffers and options of a call against its plan.
#pragma once

#include <tutti/runtime/comm/loaded_schedule.h>

namespace tutti {

/// Throws a UsageError that names `type` and `op`, unless both are enumerators and elements of
/// `type` can be reduced with `op`. Every type has a sum, so a call that reduces nothing can pass
/// Op::sum to check only its type.
TUTTI_API void check_reduction(int rank, DataType type, Op op);

/// Returns the arguments for the executor, without their history hash. Throws a UsageError unless
/// the buffers have the sizes, type, alignment and in-place mode that the plan needs, and the
/// reduction is valid. The result always satisfies `can_reduce`, except on an idle rank.
CallArgs check_arguments(const Plan::State& plan, int rank, const Input& input,
                         const Output& output, const RunOptions& options);

}  // namespace tutti
