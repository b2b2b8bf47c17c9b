#pragma once

#include <tutti/dsl/op.h>
#include <tutti/runtime/data_type.h>

#include <cstddef>
#include <cstdint>

namespace tutti {

/// Where a rank's input and output start. In place, one lies within the other.
struct Buffers {
  std::byte* input = nullptr;  ///< It is never written through this pointer.
  std::byte* output = nullptr;
};

/// One rank's arguments to a call, after they have been checked against the plan.
struct CallArgs {
  Buffers buffers{};
  std::int64_t input_bytes = 0;  ///< 0 for a buffer that the rank does not have.
  std::int64_t output_bytes = 0;
  std::int64_t part_count = 0;  ///< The elements of each part; in a reshard, of the largest box.
  DataType type = DataType::f32;
  Op op = Op::sum;
  /// The rank has neither a step nor an output in a reshard, so `type` need not be its peers'.
  bool is_idle = false;
  std::uint64_t history = 0;  ///< A hash of this call and all before it; see CallRecord.

  /// Equal on ranks that have made the same calls so far, unless one of them is idle.
  constexpr std::uint64_t signature() const { return history + static_cast<int>(type); }
};

}  // namespace tutti
