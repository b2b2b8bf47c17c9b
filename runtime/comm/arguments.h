// Validates the buffers and options of a call.
#pragma once

#include <tutti/runtime/bootstrap/call_record.h>
#include <tutti/runtime/comm/loaded_schedule.h>

namespace tutti {

/// Throws a UsageError that names `type` and `op`, unless both are enumerators and elements of
/// `type` can be reduced with `op`. Every type has a sum, so a call that reduces nothing can pass
/// Op::sum to check only its type.
TUTTI_API void check_reduction(int rank, DataType type, Op op);

/// Throws a UsageError unless `type` is an enumerator or an opaque type.
void check_type(int rank, DataType type);

/// Returns the arguments for the executor, without their history hash. Throws a UsageError unless
/// the buffers have the sizes, type, alignment and in-place mode that the plan needs, and the
/// reduction is valid. The result always satisfies `can_reduce`, except on an idle rank.
CallArgs check_arguments(const Plan::State& plan, int rank, const Input& input,
                         const Output& output, const RunOptions& options);

inline bool buffers_overlap(const Input& input, const Output& output) {
  const auto in = reinterpret_cast<std::uintptr_t>(input.data);
  const auto out = reinterpret_cast<std::uintptr_t>(output.data);
  return input.count > 0 && output.count > 0 &&
         in < out + static_cast<std::uintptr_t>(output.count) * size_of(output.type) &&
         out < in + static_cast<std::uintptr_t>(input.count) * size_of(input.type);
}

// The remaining functions are for the calls that run no plan. Each throws a UsageError.

/// Checks the buffer and the peer of a send or a receive.
void check_message(int rank, int ranks, bool is_send, const Input& buffer, int peer);

/// Checks that `buffer` holds a segment for each rank. Without `offsets`, they are consecutive.
void check_segments(int rank, int ranks, std::string_view role, const Input& buffer, Counts counts,
                    Counts offsets);

/// For allgatherv and reducescatterv: checks that `whole` holds the segments of all ranks, and that
/// `part` has the size of this rank's. Returns the offset of that segment.
std::int64_t check_uneven_parts(int rank, int ranks, ApiCall call, const Input& whole,
                                Counts counts, const Input& part);

void check_disjoint(int rank, ApiCall call, const Input& input, const Output& output);

}  // namespace tutti
