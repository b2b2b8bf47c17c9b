// The CPU's vectorized loops that cast arrays among f32 and the short floats.
#pragma once

#include <tutti/runtime/cpu/instruction_set.h>
#include <tutti/runtime/data_type.h>

#include <cstddef>
#include <cstdint>

namespace tutti::cpu {

/// Casts `count` consecutive elements as `cast` does. The arrays must not overlap.
using Convert = void (*)(std::byte* to, const std::byte* from, std::int64_t count);

/// One of the types must be f32, and the other a short float.
Convert find_convert(DataType from, DataType to, InstructionSet set);

}  // namespace tutti::cpu
