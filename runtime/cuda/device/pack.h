// Pack, a few elements held in registers, with loads and stores at any alignment and elementwise
// arithmetic.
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

/// Loads `bytes` bytes, one `Unit` at a time. Every index is a constant after unrolling, so the
/// pack stays in registers.
template <class Unit, class P>
TUTTI_DEVICE P load_units(const std::byte* from, unsigned bytes) {
  P pack{};
  TUTTI_UNROLL
  for (unsigned offset = 0; offset < sizeof(P); offset += sizeof(Unit))
    if (offset < bytes)
      pack.words[offset / 4] |= std::uint32_t{*reinterpret_cast<const Unit*>(from + offset)}
                                << offset % 4 * 8;
  return pack;
}

template <class Unit, class P>
TUTTI_DEVICE void store_units(std::byte* to, const P& pack, unsigned bytes) {
  TUTTI_UNROLL
  for (unsigned offset = 0; offset < sizeof(P); offset += sizeof(Unit))
    if (offset < bytes)
      *reinterpret_cast<Unit*>(to + offset) =
          static_cast<Unit>(pack.words[offset / 4] >> offset % 4 * 8);
}

/// Loads the first `bytes` of a pack, with the widest accesses that the address allows.
template <class P>
TUTTI_DEVICE P load_unaligned(const std::byte* from, unsigned bytes) {
  const unsigned alignment_bits = low_bits(from) | bytes;
  if (alignment_bits % sizeof(P) == 0) return *reinterpret_cast<const P*>(from);
  if (alignment_bits % 4 == 0) return load_units<std::uint32_t, P>(from, bytes);
  if (alignment_bits % 2 == 0) return load_units<std::uint16_t, P>(from, bytes);
  return load_units<std::uint8_t, P>(from, bytes);
}

template <class P>
TUTTI_DEVICE void store_unaligned(std::byte* to, const P& pack, unsigned bytes) {
  const unsigned alignment_bits = low_bits(to) | bytes;
  if (alignment_bits % sizeof(P) == 0)
    *reinterpret_cast<P*>(to) = pack;
  else if (alignment_bits % 4 == 0)
    store_units<std::uint32_t>(to, pack, bytes);
  else if (alignment_bits % 2 == 0)
    store_units<std::uint16_t>(to, pack, bytes);
  else
    store_units<std::uint8_t>(to, pack, bytes);
}

/// Treats both packs as arrays of `T`, and returns `function(a[i], b[i])` for each element.
template <class T, class P, class Function>
TUTTI_DEVICE P zip_with(const P& a, const P& b, Function function) {
  using Elements = std::array<T, sizeof(P) / sizeof(T)>;
  auto result = std::bit_cast<Elements>(a);
  const auto others = std::bit_cast<Elements>(b);
  TUTTI_UNROLL
  for (std::size_t i = 0; i < result.size(); ++i) result[i] = function(result[i], others[i]);
  return std::bit_cast<P>(result);
}

}  // namespace tutti::cuda
