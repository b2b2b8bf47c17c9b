// The loops that touch the data, built for several instruction sets and chosen at run time.
#pragma once

#include <tutti/dsl/op.h>
#include <tutti/runtime/data_type.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace tutti::cpu {

enum class InstructionSet : std::uint8_t { portable, avx2, avx512 };

/// This processor also has all those before it.
InstructionSet best_instruction_set();

/// `to = a op b`. `to` may be `a` or `b`, but may not partly overlap them.
using Combine = void (*)(std::byte* to, const std::byte* a, const std::byte* b, std::int64_t bytes);

Combine find_combine(DataType type, Op op, InstructionSet set);

/// Rows of bytes that start `pitch` apart.
struct Rows {
  std::byte* first;
  std::int64_t pitch;
  bool is_non_temporal;  ///< A copy to these rows bypasses the caches.

  std::byte* operator[](std::int64_t row) const { return first + row * pitch; }
};

/// The loops for one call's type and reduction.
class ReduceCopy {
 public:
  ReduceCopy(DataType type, Op op, InstructionSet set)
      : type_(type), op_(op), combine_(find_combine(type, op, set)) {}

  /// Computes a PlanOp on `rows` rows of `width` bytes. A target may be a source, but may not
  /// partly overlap one.
  void run(std::span<const Rows> sources, std::span<const Rows> targets, std::int64_t width,
           std::int64_t rows, int divisor) const;

  void combine(std::byte* to, const std::byte* a, const std::byte* b, std::int64_t bytes) const {
    combine_(to, a, b, bytes);
  }

 private:
  static void copy(Rows source, std::span<const Rows> targets, std::int64_t width,
                   std::int64_t rows);
  void fill_identity(std::byte* to, std::int64_t bytes) const;
  void divide(std::byte* to, const std::byte* from, std::int64_t bytes, int divisor) const;

  DataType type_;
  Op op_;
  Combine combine_;
};

}  // namespace tutti::cpu
