// The loads, casts and stores of the kernel in strided_copy_kernel.h.
//
// A mover loads a `Unit`, which is one element or a pack of them, and stores it in the target's
// type. The cast movers choose the types at run time, with branches that all threads take alike.
// A loop for each of the 20 pairs of types would take several times as long to compile.
#pragma once

#include <tutti/runtime/common/cast.h>
#include <tutti/runtime/cuda/device/pack.h>

namespace tutti::cuda {

/// Returns the object at an address, and tells the compiler that it is in global memory.
template <class T, class Byte>
TUTTI_DEVICE T& in_global(Byte* address) {
#ifdef __CUDA_ARCH__
  __builtin_assume(__isGlobal(address));
#endif
  return *reinterpret_cast<T*>(address);
}

template <class T>
struct PlainMover {
  using Unit = T;

  TUTTI_DEVICE static Unit load(const std::byte* from) { return in_global<const Unit>(from); }
  TUTTI_DEVICE static void store(std::byte* to, const Unit& unit) { in_global<Unit>(to) = unit; }
};

struct ElementCastMover {
  using Unit = std::uint32_t;  ///< The source's bits.

  DataType from_type;
  DataType to_type;

  TUTTI_DEVICE Unit load(const std::byte* from) const {
    if (from_type == DataType::f32) return in_global<const std::uint32_t>(from);
    if (is_float8(from_type)) return in_global<const std::uint8_t>(from);
    return in_global<const std::uint16_t>(from);
  }

  TUTTI_DEVICE void store(std::byte* to, Unit bits) const {
    const float value = from_type == DataType::f32
                            ? std::bit_cast<float>(bits)
                            : with_short_float(from_type, [&]<class From>(From) {
                                return cast_to_f32(From{static_cast<decltype(From::bits)>(bits)});
                              });
    with_castable(to_type, [&]<class To>(To) { in_global<To>(to) = cast_from_f32<To>(value); });
  }
};

/// Casts `lanes` elements of `from_size` bytes at a time.
template <unsigned lanes, unsigned from_size>
struct PackCastMover {
  using Unit = Pack<lanes * from_size>;

  DataType from_type;
  DataType to_type;

  TUTTI_DEVICE static Unit load(const std::byte* from) { return in_global<const Unit>(from); }

  TUTTI_DEVICE void store(std::byte* to, const Unit& pack) const {
    std::array<float, lanes> values{};
    with_castable(from_type, [&]<class From>(From) {
      if constexpr (sizeof(From) == from_size) {
        const auto elements = std::bit_cast<std::array<From, lanes>>(pack);
        TUTTI_UNROLL
        for (unsigned lane = 0; lane < lanes; ++lane) values[lane] = cast_to_f32(elements[lane]);
      }
    });
    with_castable(to_type, [&]<class To>(To) {
      // Packs have 4 lanes if exactly one of the types is f32, and otherwise 8.
      if constexpr ((lanes == 4) == ((sizeof(To) == 4) != (from_size == 4))) {
        using Result = Pack<lanes * sizeof(To)>;
        std::array<To, lanes> results{};
        TUTTI_UNROLL
        for (unsigned lane = 0; lane < lanes; ++lane)
          results[lane] = cast_from_f32<To>(values[lane]);
        in_global<Result>(to) = std::bit_cast<Result>(results);
      }
    });
  }
};

/// Calls `visit` with the mover of single elements. A complex number is aligned to half its size.
template <class Visit>
TUTTI_DEVICE void with_element_mover(DataType from, DataType to, Visit visit) {
  const int size = size_of(to);
  if (from != to) return visit(ElementCastMover{from, to});
  if (size == 1) return visit(PlainMover<std::uint8_t>{});
  if (size == 2) return visit(PlainMover<std::uint16_t>{});
  if (size == 4) return visit(PlainMover<std::uint32_t>{});
  if (size == 8) return visit(PlainMover<std::array<std::uint32_t, 2>>{});
  visit(PlainMover<std::array<std::uint64_t, 2>>{});
}

/// Returns the number of elements in a pack. It is 16 bytes in the wider type, except that a cast
/// between two floats of 8 bits has packs of 8 bytes.
TUTTI_DEVICE int pack_lanes(DataType from, DataType to) {
  if (from == to) return int{sizeof(Vector)} / size_of(to);
  return from == DataType::f32 || to == DataType::f32 ? 4 : 8;
}

/// Calls `visit` with the mover of packs of `pack_lanes(from, to)` elements.
template <class Visit>
TUTTI_DEVICE void with_pack_mover(DataType from, DataType to, Visit visit) {
  if (from == to) return visit(PlainMover<Vector>{});
  if (from == DataType::f32) return visit(PackCastMover<4, 4>{from, to});
  if (to == DataType::f32)
    return is_float8(from) ? visit(PackCastMover<4, 1>{from, to})
                           : visit(PackCastMover<4, 2>{from, to});
  is_float8(from) ? visit(PackCastMover<8, 1>{from, to}) : visit(PackCastMover<8, 2>{from, to});
}

}  // namespace tutti::cuda
