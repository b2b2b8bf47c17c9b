// The loops that touch the data, built for several instruction sets and chosen at run time.
#pragma once

#include <tutti/dsl/op.h>
#include <tutti/runtime/data_type.h>
#include <tutti/runtime/transfer.h>

#include <cstddef>
#include <cstdint>

namespace tutti::cpu {

enum class InstructionSet : std::uint8_t { portable, avx2, avx512 };

/// This processor also has all those before it.
InstructionSet best_instruction_set();

/// `to = a op b`. `to` may be `a` or `b`, but may not partly overlap them.
using Combine = void (*)(std::byte* to, const std::byte* a, const std::byte* b, std::int64_t bytes);

Combine find_combine(DataType type, Op op, InstructionSet set);

/// The loops for one call.
class Mover {
 public:
  Mover(DataType type, Op op, InstructionSet set)
      : type_(type), op_(op), combine_(find_combine(type, op, set)) {}

  /// A copy that `streams` goes round the caches, for data that will not be read again soon.
  void move(const Transfer& transfer, bool streams) const;

  void combine(std::byte* to, const std::byte* a, const std::byte* b, std::int64_t bytes) const {
    combine_(to, a, b, bytes);
  }

  /// These know no operand, and no second destination.
  static void copy(const Transfer& transfer);
  void fill_identity(const Transfer& transfer) const;
  void divide(const Transfer& transfer, int count) const;

 private:
  DataType type_;
  Op op_;
  Combine combine_;
};

}  // namespace tutti::cpu
