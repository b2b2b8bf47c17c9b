// The kernel's loops over data. All lanes of a block call each of them together.
#pragma once

#include <tutti/runtime/element.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace tutti::cuda {

/// `to = from op operand`, or `to = from` where there is no operand. Nothing here is
/// `__restrict__`: `to` may be one of the others, and other blocks write them between steps.
struct Transfer {
  const std::byte* from = nullptr;
  const std::byte* operand = nullptr;
  std::byte* to = nullptr;
  std::byte* also_to = nullptr;
};

template <class Block>
class Mover {
 public:
  TUTTI_DEVICE Mover(const Block& block, DataType type, Op op)
      : lane_(block.lane()), lanes_(block.lanes()), type_(type), op_(op) {}

  TUTTI_DEVICE void move(const Transfer& transfer, std::int64_t bytes) const {
    if (transfer.operand == nullptr && transfer.from == transfer.to) return;
    with_element(type_, [&]<class T>(T) {
      if (transfer.operand == nullptr)
        return map<T>(transfer, bytes, [](T value, T) { return value; });
      with_op(op_, [&](auto op) {
        map<T>(transfer, bytes, [](T a, T b) { return combine<decltype(op)::value>(a, b); });
      });
    });
  }

  TUTTI_DEVICE void copy(std::byte* to, const std::byte* from, std::int64_t bytes) const {
    move({.from = from, .to = to}, bytes);
  }

  TUTTI_DEVICE void fill_identity(std::byte* to, std::int64_t bytes) const {
    with_element(type_, [&]<class T>(T) {
      for (std::size_t i = lane_; i < bytes / sizeof(T); i += lanes_)
        reinterpret_cast<T*>(to)[i] = identity<T>(op_);
    });
  }

  TUTTI_DEVICE void divide(std::byte* to, const std::byte* from, int count,
                           std::int64_t bytes) const {
    with_element(type_, [&]<class T>(T) {
      map<T>({.from = from, .to = to}, bytes,
             [count](T sum, T) { return tutti::divide(sum, count); });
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
  TUTTI_DEVICE void map(const Transfer& transfer, std::size_t bytes, Function function) const {
    const auto bits = [](const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); };
    const bool aligned = (bits(transfer.from) | bits(transfer.operand) | bits(transfer.to) |
                          bits(transfer.also_to)) %
                             vector_bytes ==
                         0;
    const std::size_t vectors = aligned ? bytes / vector_bytes : 0;
    map_packs<Pack<T, vector_bytes>>(transfer, 0, vectors, function);
    map_packs<Pack<T, sizeof(T)>>(transfer, vectors * vector_bytes / sizeof(T), bytes / sizeof(T),
                                  function);
  }

  template <class P, class Function>
  TUTTI_DEVICE void map_packs(const Transfer& transfer, std::size_t first, std::size_t end,
                              Function function) const {
    for (std::size_t i = first + lane_; i < end; i += lanes_) {
      P pack = reinterpret_cast<const P*>(transfer.from)[i];
      const P operand =
          transfer.operand == nullptr ? pack : reinterpret_cast<const P*>(transfer.operand)[i];
      for (std::size_t k = 0; k < pack.elements.size(); ++k)
        pack.elements[k] = function(pack.elements[k], operand.elements[k]);
      reinterpret_cast<P*>(transfer.to)[i] = pack;
      if (transfer.also_to != nullptr) reinterpret_cast<P*>(transfer.also_to)[i] = pack;
    }
  }

  int lane_;
  int lanes_;
  DataType type_;
  Op op_;
};

}  // namespace tutti::cuda
