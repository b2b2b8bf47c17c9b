// The kernel's loops over data. All lanes of a block call each of them together.
#pragma once

#include <tutti/runtime/element.h>
#include <tutti/runtime/transfer.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace tutti::cuda {

/// Nothing here is `__restrict__`: operands may be the same, and other blocks write them between
/// steps.
template <class Block>
class Mover {
 public:
  TUTTI_DEVICE Mover(const Block& block, DataType type, Op op)
      : lane_(block.lane()), lanes_(block.lanes()), type_(type), op_(op) {}

  TUTTI_DEVICE void move(const Transfer& transfer) const {
    if (!transfer.operand.exist()) return copy(transfer);
    with_element(type_, [&]<class T>(T) {
      with_op(op_, [&](auto op) {
        map<T>(transfer, [](T a, T b) { return combine<decltype(op)::value>(a, b); });
      });
    });
  }

  TUTTI_DEVICE void copy(const Transfer& transfer) const {
    if (transfer.from.first == transfer.to.first) return;
    with_element(type_, [&]<class T>(T) { map<T>(transfer, [](T value, T) { return value; }); });
  }

  TUTTI_DEVICE void fill_identity(const Transfer& transfer) const {
    with_element(type_, [&]<class T>(T) {
      for_each_pack(transfer.rows, 0, transfer.width / sizeof(T),
                    [&](std::int64_t row, std::int64_t i) {
                      reinterpret_cast<T*>(transfer.to[row])[i] = identity<T>(op_);
                    });
    });
  }

  TUTTI_DEVICE void divide(const Transfer& transfer, int count) const {
    with_element(type_, [&]<class T>(T) {
      map<T>(transfer, [count](T sum, T) { return tutti::divide(sum, count); });
    });
  }

 private:
  static constexpr std::size_t vector_bytes = 16;

  template <class T, std::size_t bytes>
  struct alignas(bytes) Pack {
    std::array<T, bytes / sizeof(T)> elements;
  };

  /// In vectors as far as all the addresses allow, and the rest element by element.
  template <class T, class Function>
  TUTTI_DEVICE void map(const Transfer& transfer, Function function) const {
    const auto bits = [&](Rows rows) {
      return reinterpret_cast<std::uintptr_t>(rows.first) | (transfer.rows > 1 ? rows.pitch : 0);
    };
    const bool aligned = (bits(transfer.from) | bits(transfer.operand) | bits(transfer.to) |
                          bits(transfer.also_to)) %
                             vector_bytes ==
                         0;
    const std::size_t vectors = aligned ? transfer.width / vector_bytes : 0;
    map_packs<Pack<T, vector_bytes>>(transfer, 0, vectors, function);
    map_packs<Pack<T, sizeof(T)>>(transfer, vectors * vector_bytes / sizeof(T),
                                  transfer.width / sizeof(T), function);
  }

  template <class P, class Function>
  TUTTI_DEVICE void map_packs(const Transfer& transfer, std::size_t first, std::size_t end,
                              Function function) const {
    for_each_pack(transfer.rows, first, end, [&](std::int64_t row, std::int64_t i) {
      const auto at = [&](Rows rows) { return reinterpret_cast<P*>(rows[row]) + i; };
      P pack = *at(transfer.from);
      const P operand = transfer.operand.exist() ? *at(transfer.operand) : pack;
      for (std::size_t k = 0; k < pack.elements.size(); ++k)
        pack.elements[k] = function(pack.elements[k], operand.elements[k]);
      *at(transfer.to) = pack;
      if (transfer.also_to.exist()) *at(transfer.also_to) = pack;
    });
  }

  /// The lanes share the packs from `first` to `end` of all rows, so narrow rows keep them all
  /// busy. A transfer is at most one slice, whose size fits 32 bits.
  template <class Visit>
  TUTTI_DEVICE void for_each_pack(std::int64_t rows, std::size_t first, std::size_t end,
                                  Visit visit) const {
    const auto width = static_cast<unsigned>(end - first);
    const auto packs = static_cast<unsigned>(rows * width);
    for (unsigned pack = lane_; pack < packs; pack += lanes_) {
      const unsigned row = rows == 1 ? 0 : pack / width;
      visit(row, first + (pack - row * width));
    }
  }

  int lane_;
  int lanes_;
  DataType type_;
  Op op_;
};

}  // namespace tutti::cuda
