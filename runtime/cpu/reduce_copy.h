// The CPU's inner loops, which reduce and copy the data. The reductions are compiled for several
// instruction sets, and one is chosen at run time.
#pragma once

#include <tutti/dsl/op.h>
#include <tutti/runtime/cpu/convert.h>
#include <tutti/runtime/cpu/copy_rows.h>
#include <tutti/runtime/data_type.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace tutti::cpu {

/// Computes `to = a op b` element by element. `to` may equal `a` or `b`, but must not partly
/// overlap them.
using Combine = void (*)(std::byte* to, const std::byte* a, const std::byte* b, std::int64_t bytes);

/// `can_reduce(type, op)` must hold.
Combine find_combine(DataType type, Op op, InstructionSet set);

/// The loops that reduce a short float in f32.
struct WideLoops {
  Convert widen = nullptr;
  Combine combine = nullptr;
  Convert narrow = nullptr;
};

/// Returns null pointers if accumulating in f32 would not change the result of `op` on `type`.
WideLoops find_wide_loops(DataType type, Op op, InstructionSet set);

/// The loops for one call's data type and reduction.
class ReduceCopy {
 public:
  /// For `accumulates_in_f32`, see CommunicatorOptions::accumulate_in_f32.
  ReduceCopy(DataType type, Op op, InstructionSet set, bool accumulates_in_f32)
      : type_(type),
        op_(op),
        set_(set),
        combine_(find_combine(type, op, set)),
        wide_(accumulates_in_f32 ? find_wide_loops(type, op, set) : WideLoops{}) {}

  /// Reduces `sources` from left to right and stores the result to all `targets`, over `rows` rows
  /// of `width` bytes. With no sources, the result is the reduction's identity. For avg, divides
  /// the result by `divisor`. A target may equal a source, but must not partly overlap one.
  void run(std::span<const Rows> sources, std::span<const Rows> targets, std::int64_t width,
           std::int64_t rows, int divisor) const;

  void combine(std::byte* to, const std::byte* a, const std::byte* b, std::int64_t bytes) const {
    combine_(to, a, b, bytes);
  }

 private:
  void copy(Rows source, std::span<const Rows> targets, std::int64_t width,
            std::int64_t rows) const;
  void run_in_own_type(std::span<const Rows> sources, std::span<const Rows> targets,
                       std::int64_t width, std::int64_t rows, int divisor) const;
  void run_in_f32(std::span<const Rows> sources, std::span<const Rows> targets, std::int64_t width,
                  std::int64_t rows, int divisor) const;
  void fill_identity(std::byte* to, std::int64_t bytes) const;
  void divide(std::byte* to, const std::byte* from, std::int64_t bytes, int divisor) const;

  DataType type_;
  Op op_;
  InstructionSet set_;
  Combine combine_;
  WideLoops wide_;
};

}  // namespace tutti::cpu
