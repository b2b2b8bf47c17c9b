// Sixteen bytes of elements in registers, and their way from and to memory at any alignment.
#pragma once

#include <tutti/runtime/common/element.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define TUTTI_UNROLL _Pragma("unroll")
#else
#define TUTTI_UNROLL
#endif

namespace tutti::cuda {

inline constexpr unsigned pack_bytes = 16;

struct alignas(pack_bytes) Pack {
  std::array<std::uint32_t, 4> words;
};

TUTTI_DEVICE unsigned low_bits(const std::byte* address) {
  return static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(address));
}

/// Every index is a constant once the loops are unrolled, so the pack stays in registers.
template <class Unit>
TUTTI_DEVICE Pack load_units(const std::byte* from, unsigned bytes) {
  Pack pack{};
  TUTTI_UNROLL
  for (unsigned at = 0; at < pack_bytes; at += sizeof(Unit))
    if (at < bytes)
      pack.words[at / 4] |= std::uint32_t{*reinterpret_cast<const Unit*>(from + at)} << at % 4 * 8;
  return pack;
}

template <class Unit>
TUTTI_DEVICE void store_units(std::byte* to, const Pack& pack, unsigned bytes) {
  TUTTI_UNROLL
  for (unsigned at = 0; at < pack_bytes; at += sizeof(Unit))
    if (at < bytes)
      *reinterpret_cast<Unit*>(to + at) = static_cast<Unit>(pack.words[at / 4] >> at % 4 * 8);
}

TUTTI_DEVICE Pack load(const std::byte* from, unsigned bytes) {
  if (bytes == pack_bytes && low_bits(from) % pack_bytes == 0)
    return *reinterpret_cast<const Pack*>(from);
  const unsigned skew = low_bits(from) | bytes;
  if (skew % 4 == 0) return load_units<std::uint32_t>(from, bytes);
  if (skew % 2 == 0) return load_units<std::uint16_t>(from, bytes);
  return load_units<std::uint8_t>(from, bytes);
}

TUTTI_DEVICE void store(std::byte* to, const Pack& pack, unsigned bytes) {
  const unsigned skew = low_bits(to) | bytes;
  if (bytes == pack_bytes && low_bits(to) % pack_bytes == 0)
    *reinterpret_cast<Pack*>(to) = pack;
  else if (skew % 4 == 0)
    store_units<std::uint32_t>(to, pack, bytes);
  else if (skew % 2 == 0)
    store_units<std::uint16_t>(to, pack, bytes);
  else
    store_units<std::uint8_t>(to, pack, bytes);
}

/// `function` of each pair of elements.
template <class T, class Function>
TUTTI_DEVICE Pack zip(const Pack& a, const Pack& b, Function function) {
  using Elements = std::array<T, pack_bytes / sizeof(T)>;
  auto result = std::bit_cast<Elements>(a);
  const auto others = std::bit_cast<Elements>(b);
  TUTTI_UNROLL
  for (std::size_t i = 0; i < result.size(); ++i) result[i] = function(result[i], others[i]);
  return std::bit_cast<Pack>(result);
}

/// All lanes take the same branch, which costs little beside the loads. So the loops over memory
/// exist once, and not for every type and operation.
TUTTI_DEVICE Pack combine(DataType type, Op op, const Pack& a, const Pack& b) {
  return with_element(type, [&]<class T>(T) {
    return with_op(op, [&](auto constant) {
      return zip<T>(a, b, [](T x, T y) { return tutti::combine<decltype(constant)::value>(x, y); });
    });
  });
}

}  // namespace tutti::cuda
