// The arguments of one call, as the communicator passes them to an executor.
#pragma once

#include <tutti/dsl/op.h>
#include <tutti/runtime/data_type.h>

#include <cstddef>
#include <cstdint>

namespace tutti {

/// The start of a rank's input and output. In an in-place call, one buffer lies within the other.
struct Buffers {
  std::byte* input = nullptr;  ///< The input is never written through this pointer.
  std::byte* output = nullptr;
};

/// One rank's arguments to a call, after they have been checked against the plan.
struct CallArgs {
  Buffers buffers{};
  std::int64_t input_bytes = 0;  ///< 0 for a buffer that the rank does not have.
  std::int64_t output_bytes = 0;
  /// Elements per part. In a reshard, the elements of the largest box.
  std::int64_t part_count = 0;
  DataType type = DataType::f32;
  Op op = Op::sum;
  /// True if the call is a reshard in which this rank has neither a step nor an output. The `type`
  /// of an idle rank need not match its peers'.
  bool is_idle = false;
  bool accumulates_in_f32 = false;  ///< See CommunicatorOptions::accumulate_in_f32.
  std::uint64_t history_hash = 0;   ///< See CallRecord::history_hash.

  /// Returns a value that is equal on all non-idle ranks that have made the same calls so far. A
  /// receiver compares the sender's signature with its own to detect mismatched calls. The data
  /// type is added because `history_hash` leaves out the type of a reshard.
  constexpr std::uint64_t signature() const { return history_hash + static_cast<int>(type); }
};

}  // namespace tutti
