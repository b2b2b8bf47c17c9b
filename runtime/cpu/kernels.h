// The loops that touch the data, built for several instruction sets and chosen at run time.
#pragma once

#include <tutti/dsl/op.h>
#include <tutti/runtime/data_type.h>

#include <cstddef>
#include <cstdint>

namespace tutti::cpu {

enum class InstructionSet : std::uint8_t { portable, avx2, avx512 };

/// This processor also has all those before it.
InstructionSet best_instruction_set();

/// `to = a op b`. `to` may be `a` or `b`, but may not partly overlap them.
using Combine = void (*)(std::byte* to, const std::byte* a, const std::byte* b, std::int64_t bytes);

Combine find_combine(DataType type, Op op, InstructionSet set);

/// A copy that goes round the caches, for data that will not be read again soon.
void stream_copy(std::byte* to, const std::byte* from, std::int64_t bytes);

/// What a Pass needs before and after the steps.
struct Mover {
  DataType type;
  Op op;

  static void copy(std::byte* to, const std::byte* from, std::int64_t bytes);
  void fill_identity(std::byte* to, std::int64_t bytes) const;
  void divide(std::byte* to, const std::byte* from, int count, std::int64_t bytes) const;
};

}  // namespace tutti::cpu
