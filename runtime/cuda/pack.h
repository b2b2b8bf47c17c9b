// Sixteen bytes of elements in registers, and their way from and to memory at any alignment.
#pragma once

#include <tutti/runtime/element.h>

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
TUTTI_DEVICE Pack load(const std::byte* from, unsigned bytes) {
  if (bytes == pack_bytes && low_bits(from) % pack_bytes == 0)
    return *reinterpret_cast<const Pack*>(from);
  Pack pack{};
  if ((low_bits(from) | bytes) % 4 == 0) {
    TUTTI_UNROLL
    for (unsigned i = 0; i < 4; ++i)
      if (4 * i < bytes) pack.words[i] = reinterpret_cast<const std::uint32_t*>(from)[i];
    return pack;
  }
  TUTTI_UNROLL
  for (unsigned i = 0; i < pack_bytes; ++i)
    if (i < bytes) pack.words[i / 4] |= static_cast<std::uint32_t>(from[i]) << i % 4 * 8;
  return pack;
}

TUTTI_DEVICE void store(std::byte* to, const Pack& pack, unsigned bytes) {
  if (bytes == pack_bytes && low_bits(to) % pack_bytes == 0) {
    *reinterpret_cast<Pack*>(to) = pack;
  } else if ((low_bits(to) | bytes) % 4 == 0) {
    TUTTI_UNROLL
    for (unsigned i = 0; i < 4; ++i)
      if (4 * i < bytes) reinterpret_cast<std::uint32_t*>(to)[i] = pack.words[i];
  } else {
    TUTTI_UNROLL
    for (unsigned i = 0; i < pack_bytes; ++i)
      if (i < bytes) to[i] = static_cast<std::byte>(pack.words[i / 4] >> i % 4 * 8);
  }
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
