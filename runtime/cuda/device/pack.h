// A few elements in registers: their loads and stores at any alignment, and their arithmetic.
#pragma once

#include <tutti/runtime/common/element.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define TUTTI_UNROLL _Pragma("unroll")
#define TUTTI_NO_UNROLL _Pragma("unroll 1")
#else
#define TUTTI_UNROLL
#define TUTTI_NO_UNROLL
#endif

namespace tutti::cuda {

template <unsigned bytes>
struct alignas(bytes) Pack {
  std::array<std::uint32_t, bytes / 4> words;
};

using Vector = Pack<16>;

TUTTI_DEVICE unsigned low_bits(const std::byte* address) {
  return static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(address));
}

/// Every index is a constant once the loops are unrolled, so the pack stays in registers.
template <class Unit, class P>
TUTTI_DEVICE P load_units(const std::byte* from, unsigned bytes) {
  P pack{};
  TUTTI_UNROLL
  for (unsigned at = 0; at < sizeof(P); at += sizeof(Unit))
    if (at < bytes)
      pack.words[at / 4] |= std::uint32_t{*reinterpret_cast<const Unit*>(from + at)} << at % 4 * 8;
  return pack;
}

template <class Unit, class P>
TUTTI_DEVICE void store_units(std::byte* to, const P& pack, unsigned bytes) {
  TUTTI_UNROLL
  for (unsigned at = 0; at < sizeof(P); at += sizeof(Unit))
    if (at < bytes)
      *reinterpret_cast<Unit*>(to + at) = static_cast<Unit>(pack.words[at / 4] >> at % 4 * 8);
}

/// Loads the first `bytes` of a pack, with the widest accesses that the address allows.
template <class P>
TUTTI_DEVICE P load_unaligned(const std::byte* from, unsigned bytes) {
  const unsigned skew = low_bits(from) | bytes;
  if (skew % sizeof(P) == 0) return *reinterpret_cast<const P*>(from);
  if (skew % 4 == 0) return load_units<std::uint32_t, P>(from, bytes);
  if (skew % 2 == 0) return load_units<std::uint16_t, P>(from, bytes);
  return load_units<std::uint8_t, P>(from, bytes);
}

template <class P>
TUTTI_DEVICE void store_unaligned(std::byte* to, const P& pack, unsigned bytes) {
  const unsigned skew = low_bits(to) | bytes;
  if (skew % sizeof(P) == 0)
    *reinterpret_cast<P*>(to) = pack;
  else if (skew % 4 == 0)
    store_units<std::uint32_t>(to, pack, bytes);
  else if (skew % 2 == 0)
    store_units<std::uint16_t>(to, pack, bytes);
  else
    store_units<std::uint8_t>(to, pack, bytes);
}

/// Applies `function` to each pair of elements.
template <class T, class P, class Function>
TUTTI_DEVICE P zip(const P& a, const P& b, Function function) {
  using Elements = std::array<T, sizeof(P) / sizeof(T)>;
  auto result = std::bit_cast<Elements>(a);
  const auto others = std::bit_cast<Elements>(b);
  TUTTI_UNROLL
  for (std::size_t i = 0; i < result.size(); ++i) result[i] = function(result[i], others[i]);
  return std::bit_cast<P>(result);
}

}  // namespace tutti::cuda
