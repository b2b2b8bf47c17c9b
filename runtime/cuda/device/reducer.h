// Reductions of Packs, and the dispatch from a call's data type and reduction to a reducer.
//
// Each reducer type instantiates its own copy of the data loops, so there are as few types as
// possible. Signed integers use the unsigned sum and product. Every min and max is computed as an
// unsigned or floating-point min, with some bits flipped before and after: for example, max(a, b) =
// ~min(~a, ~b) for unsigned integers.
#pragma once

#include <tutti/runtime/cuda/device/pack.h>

namespace tutti::cuda {

/// Reduces four unsigned bytes in one word (SWAR). Unpacking them would cost one register for each
/// byte. `op` is sum, prod or min.
template <Op op>
TUTTI_DEVICE std::uint32_t combine_bytes(std::uint32_t a, std::uint32_t b) {
  constexpr std::uint32_t high_bits = 0x80808080;
  if (op == Op::sum) return ((a & ~high_bits) + (b & ~high_bits)) ^ ((a ^ b) & high_bits);

  // Process the even bytes and then the odd bytes, each in a 16-bit field.
  constexpr std::uint32_t even_bytes = 0x00ff00ff;
  std::uint32_t result = 0;
  TUTTI_UNROLL
  for (int shift = 0; shift <= 8; shift += 8) {
    const std::uint32_t x = a >> shift & even_bytes;
    const std::uint32_t y = b >> shift & even_bytes;
    const std::uint32_t y_mask = (((x | 0x01000100) - y) >> 8 & 0x00010001) * 0xff;
    const std::uint32_t product = (x * y & 0xff) | (x >> 16) * (y & 0x00ff0000);
    result |= ((op == Op::prod ? product : (y & y_mask) | (x & ~y_mask)) & even_bytes) << shift;
  }
  return result;
}

template <class T, Op op>
struct Reducer {
  std::uint64_t flipped_bits = 0;  ///< For min: XORed into the operands and the result.

  /// Reduces `count` packs from left to right. `pack(i)` must return the i-th.
  template <int max_count, class GetPack>
  TUTTI_DEVICE auto reduce(int count, GetPack pack) const {
    auto result = flip(pack(0));
    TUTTI_UNROLL
    for (int i = 1; i < max_count; ++i)
      if (i < count) result = combine_packs(result, flip(pack(i)));
    return flip(result);
  }

  template <class P>
  TUTTI_DEVICE static P combine_packs(const P& left, const P& right) {
    if constexpr (sizeof(T) == 1)
      return zip_with<std::uint32_t>(left, right,
                                     [](auto a, auto b) { return combine_bytes<op>(a, b); });
    else
      return zip_with<T>(left, right, [](T a, T b) { return combine<op>(a, b); });
  }

  template <class P>
  TUTTI_DEVICE P flip(P pack) const {
    TUTTI_UNROLL
    for (std::size_t i = 0; op == Op::min && i < pack.words.size(); ++i)
      pack.words[i] ^= static_cast<std::uint32_t>(flipped_bits >> i % 2 * 32);
    return pack;
  }
};

/// The reducer for an operation with one source. A copy does not depend on the data type.
struct Copier {
  template <int max_count, class GetPack>
  TUTTI_DEVICE auto reduce(int /*count*/, GetPack pack) const {
    return pack(0);
  }
};

template <class T, class Visit>
TUTTI_DEVICE auto with_reducer_of(DataType type, Op op, Visit visit) {
  if (op == Op::sum || op == Op::avg) return visit(Reducer<T, Op::sum>{});
  if (op == Op::prod) return visit(Reducer<T, Op::prod>{});
  constexpr std::uint64_t all_bits = ~std::uint64_t{0};
  constexpr std::uint64_t sign_bits = all_bits / (all_bits >> (64 - 8 * sizeof(T)))
                                      << (8 * sizeof(T) - 1);
  if (is_floating(type)) return visit(Reducer<T, Op::min>{op == Op::max ? sign_bits : 0});
  const bool is_signed = type == DataType::i8 || type == DataType::i32 || type == DataType::i64;
  return visit(Reducer<T, Op::min>{(is_signed ? sign_bits : 0) ^ (op == Op::max ? all_bits : 0)});
}

/// Calls `visit` with the reducer for `type` and `op`.
template <class Visit>
TUTTI_DEVICE auto with_reducer(DataType type, Op op, Visit visit) {
  // clang-format off
  switch (type) {
    case DataType::f16: return with_reducer_of<Half>(type, op, visit);
    case DataType::bf16: return with_reducer_of<BFloat16>(type, op, visit);
    case DataType::f32: return with_reducer_of<float>(type, op, visit);
    case DataType::f64: return with_reducer_of<double>(type, op, visit);
    case DataType::i8: case DataType::u8: return with_reducer_of<std::uint8_t>(type, op, visit);
    case DataType::i32: case DataType::u32: return with_reducer_of<std::uint32_t>(type, op, visit);
    default: return with_reducer_of<std::uint64_t>(type, op, visit);
  }
  // clang-format on
}

/// Returns whether multiplying by `1 / divisor` gives the same bits as dividing, so that avg can
/// use a multiplication.
TUTTI_DEVICE bool is_exact_scale(DataType type, int divisor) {
  constexpr int max_half_scale = 1 << 14;
  return divisor == 1 ||
         (is_floating(type) && (divisor & (divisor - 1)) == 0 && divisor <= max_half_scale);
}

/// A floating-point sum that is then multiplied by an exact scale.
template <class T>
struct ScaledSum {
  T scale;

  template <int max_count, class GetPack>
  TUTTI_DEVICE auto reduce(int count, GetPack pack) const {
    const auto sum = Reducer<T, Op::sum>{}.template reduce<max_count>(count, pack);
    return zip_with<T>(sum, sum, [this](T value, T) { return combine<Op::prod>(value, scale); });
  }
};

/// Returns a reducer that also divides by `divisor`, for which `is_exact_scale` must hold.
template <class T, Op op>
TUTTI_DEVICE auto with_scale(Reducer<T, op> reducer, int divisor) {
  if constexpr (op != Op::sum || std::is_integral_v<T>) {
    return reducer;
  } else {
    // The reciprocal of a power of two is the same float with its exponent negated.
    const auto scale = std::bit_cast<float>(
        0x7f000000 - std::bit_cast<std::uint32_t>(static_cast<float>(divisor)));
    if constexpr (ShortFloat<T>)
      return ScaledSum<T>{T::narrow(scale)};
    else
      return ScaledSum<T>{scale};
  }
}

/// Reduces the first `count` packs. Unlike a reducer, this function branches on `type` and `op` at
/// run time.
template <class P, std::size_t max_count>
TUTTI_DEVICE P reduce_packs(DataType type, Op op, const std::array<P, max_count>& packs,
                            int count) {
  if (count <= 1) return packs[0];
  return with_reducer(type, op, [&](auto reducer) {
    return reducer.template reduce<max_count>(count, [&](int i) { return packs[i]; });
  });
}

/// Returns an operation's result, given the reduction of its sources: the identity if there are no
/// sources, and for avg the quotient by `divisor`.
template <class P>
TUTTI_DEVICE P finalize(DataType type, Op op, const P& reduced, int sources, int divisor) {
  if (sources > 0 && (op != Op::avg || divisor == 1)) return reduced;
  return with_element(type, [&]<class T>(T) {
    return zip_with<T>(reduced, reduced, [&](T sum, T) {
      return sources == 0 ? identity<T>(op) : divide(sum, divisor);
    });
  });
}

}  // namespace tutti::cuda
