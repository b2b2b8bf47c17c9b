// Reductions of Packs, and the dispatch from a call's data type and reduction to a reducer.
//
// Each reducer type instantiates its own copy of the data loops, so there are as few types as
// possible. Signed integers use the unsigned sum and product. Every min and max is computed as an
// unsigned or floating-point min, with some bits flipped before and after: for example, max(a, b) =
// ~min(~a, ~b) for unsigned integers. One reducer serves all bitwise and boolean operations, and
// complex numbers use the reducers of their components. The 8-bit floats have no reducer, and use
// `reduce_in_f32`.
#pragma once

#include <tutti/runtime/cuda/device/pack.h>

namespace tutti::cuda {

/// Returns `value`, and keeps the compiler from hoisting what is computed from it out of the
/// enclosing loops. Hoisted tests of the type and the reduction occupy registers and predicates for
/// the whole kernel, and ptxas then stops overlapping the loads of the vector loops.
template <class Small>
TUTTI_DEVICE Small without_hoisting(Small value) {
  auto bits = static_cast<unsigned>(value);
#ifdef __CUDA_ARCH__
  asm volatile("" : "+r"(bits));
#endif
  return static_cast<Small>(bits);
}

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

/// The reducer for band, bor and bxor, which do not depend on the width of an integer, and for
/// every operation on booleans. It relies on a | b = (a & b) | (a ^ b).
struct BitwiseReducer {
  std::uint32_t and_mask;  ///< All ones if the result includes a & b.
  std::uint32_t xor_mask;  ///< All ones if the result includes a ^ b.
  bool is_boolean;

  template <int max_count, class GetPack>
  TUTTI_DEVICE auto reduce(int count, GetPack pack) const {
    auto result = normalize(pack(0));
    TUTTI_UNROLL
    for (int i = 1; i < max_count; ++i)
      if (i < count)
        result = zip_with<std::uint32_t>(result, normalize(pack(i)), [this](auto a, auto b) {
          return (a & b & and_mask) | ((a ^ b) & xor_mask);
        });
    return result;
  }

  /// For booleans, replaces each byte that is not 0 with 1.
  template <class P>
  TUTTI_DEVICE P normalize(const P& pack) const {
    return zip_with<std::uint32_t>(pack, pack, [this](std::uint32_t word, std::uint32_t) {
      constexpr std::uint32_t low_seven = 0x7f7f7f7f;
      return is_boolean ? (((word & low_seven) + low_seven) | word) >> 7 & 0x01010101 : word;
    });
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
  // `visit` is inlined, so a second call of it would be a second copy of the data loops.
  const std::uint64_t integer_flips =
      (is_signed_integer(type) ? sign_bits : 0) ^ (op == Op::max ? all_bits : 0);
  const std::uint64_t float_flips = op == Op::max ? sign_bits : 0;
  return visit(Reducer<T, Op::min>{std::is_integral_v<T> ? integer_flips : float_flips});
}

/// The groups of reducers that have vector loops. `none` stands for the pairs of a type and a
/// reduction that are too rare to be worth the build time of their own loops.
enum class ReducerKind : std::uint8_t { f16, bf16, f32, f64, u8, u32, u64, bitwise, none };

TUTTI_DEVICE ReducerKind reducer_kind(DataType type, Op op) {
  if (type == DataType::boolean || is_bitwise(op)) return ReducerKind::bitwise;
  // clang-format off
  switch (type) {
    case DataType::f16: return ReducerKind::f16;
    case DataType::bf16: return ReducerKind::bf16;
    case DataType::f32: case DataType::c64: return ReducerKind::f32;
    case DataType::f64: case DataType::c128: return ReducerKind::f64;
    case DataType::i8: case DataType::u8: return ReducerKind::u8;
    case DataType::i32: case DataType::u32: return ReducerKind::u32;
    case DataType::i64: case DataType::u64: return ReducerKind::u64;
    default: return ReducerKind::none;
  }
  // clang-format on
}

TUTTI_DEVICE BitwiseReducer bitwise_reducer(DataType type, Op op) {
  const Op bitwise = logical_op(op);
  return {bitwise == Op::bxor ? 0 : ~0U, bitwise == Op::band ? 0 : ~0U, type == DataType::boolean};
}

/// Calls `visit` with the reducer for `type` and `op`. `kind` must be their `reducer_kind`, and not
/// `none`.
template <class Visit>
TUTTI_DEVICE auto with_reducer(ReducerKind kind, DataType type, Op op, Visit visit) {
  // clang-format off
  switch (kind) {
    case ReducerKind::f16: return with_reducer_of<Half>(type, op, visit);
    case ReducerKind::bf16: return with_reducer_of<BFloat16>(type, op, visit);
    case ReducerKind::f32: return with_reducer_of<float>(type, op, visit);
    case ReducerKind::f64: return with_reducer_of<double>(type, op, visit);
    case ReducerKind::u8: return with_reducer_of<std::uint8_t>(type, op, visit);
    case ReducerKind::u32: return with_reducer_of<std::uint32_t>(type, op, visit);
    case ReducerKind::u64: return with_reducer_of<std::uint64_t>(type, op, visit);
    default: return visit(bitwise_reducer(type, op));
  }
  // clang-format on
}

/// Returns whether multiplying by `1 / divisor` gives the same bits as dividing, so that avg can
/// use a multiplication.
TUTTI_DEVICE bool is_exact_scale(DataType type, int divisor) {
  constexpr int max_half_scale = 1 << 14;
  return divisor == 1 || (is_floating(component_type(type)) && (divisor & (divisor - 1)) == 0 &&
                          divisor <= max_half_scale);
}

/// Returns `1 / divisor` for a power of two, which is the same float with its exponent negated.
TUTTI_DEVICE float exact_reciprocal(int divisor) {
  return std::bit_cast<float>(0x7f000000 -
                              std::bit_cast<std::uint32_t>(static_cast<float>(divisor)));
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
    const float scale = exact_reciprocal(divisor);
    if constexpr (ShortFloat<T>)
      return ScaledSum<T>{T::narrow(scale)};
    else
      return ScaledSum<T>{scale};
  }
}

TUTTI_DEVICE BitwiseReducer with_scale(BitwiseReducer reducer, int /*divisor*/) { return reducer; }

/// The elements of a pack of short floats, as f32. Floats of 16 bits fill only the first half.
template <class P>
using WidePack = std::array<float, sizeof(P)>;

template <class T, class P>
TUTTI_DEVICE WidePack<P> widen_pack(const P& pack) {
  const auto elements = std::bit_cast<std::array<T, sizeof(P) / sizeof(T)>>(pack);
  WidePack<P> wide{};
  TUTTI_UNROLL
  for (std::size_t i = 0; i < elements.size(); ++i) wide[i] = elements[i].widen();
  return wide;
}

template <class T, class P>
TUTTI_DEVICE P narrow_pack(const WidePack<P>& wide) {
  std::array<T, sizeof(P) / sizeof(T)> elements{};
  TUTTI_UNROLL
  for (std::size_t i = 0; i < elements.size(); ++i) elements[i] = T::narrow(wide[i]);
  return std::bit_cast<P>(elements);
}

/// A sum of 16-bit floats that is accumulated in f32, multiplied by an exact scale, and then
/// rounded once.
template <class T>
struct WideSum {
  float scale;

  template <int max_count, class GetPack>
  TUTTI_DEVICE auto reduce(int count, GetPack pack) const {
    using P = decltype(pack(0));
    WidePack<P> sum = widen_pack<T>(pack(0));
    TUTTI_UNROLL
    for (int i = 1; i < max_count; ++i)
      if (i < count)
        sum = zip_with<float>(sum, widen_pack<T>(pack(i)), [](float a, float b) { return a + b; });
    return narrow_pack<T, P>(
        zip_with<float>(sum, sum, [this](float a, float) { return a * scale; }));
  }
};

/// Like `with_scale`, but returns a reducer that accumulates in f32.
template <class T>
TUTTI_DEVICE WideSum<T> in_f32(Reducer<T, Op::sum> /*reducer*/, int divisor) {
  return {exact_reciprocal(divisor)};
}

/// Returns whether an operation must use `reduce_in_f32` instead of `reduce_packs` and `finalize`.
/// A copy must not, because the conversions would change the payload of a NaN.
TUTTI_DEVICE bool needs_f32(DataType type, Op op, bool accumulates_in_f32, int sources,
                            int divisor) {
  return (is_float8(type) || (accumulates_in_f32 && rounds_to_short_float(type, op))) &&
         (sources > 1 || (sources == 1 && op == Op::avg && divisor > 1));
}

/// Returns the result of an operation on short floats, including the division of avg. `next_pack`
/// is called once for each source, in order. All types and operations share this one loop, which
/// keeps the kernels small.
template <class P, class NextPack>
TUTTI_DEVICE P reduce_in_f32(DataType type, Op op, bool accumulates_in_f32, int sources,
                             int divisor, NextPack next_pack) {
  type = without_hoisting(type);
  op = without_hoisting(op);
  accumulates_in_f32 = without_hoisting(accumulates_in_f32);
  const auto widen = [&](const P& pack) {
    return with_short_float(type, [&]<class T>(T) { return widen_pack<T>(pack); });
  };
  // Each step takes one source. For avg, one more step divides.
  const int steps = sources + (op == Op::avg && divisor > 1 ? 1 : 0);
  WidePack<P> result{};
  TUTTI_NO_UNROLL
  for (int step = 0;; ++step) {
    if (step == sources) {
      result =
          zip_with<float>(result, result, [&](float sum, float) { return divide(sum, divisor); });
    } else {
      const WidePack<P> source = widen(next_pack());
      result = step == 0 ? source : with_op<float>(op, [&](auto constant) {
        return zip_with<float>(result, source, [](float a, float b) {
          return combine<decltype(constant)::value>(a, b);
        });
      });
    }
    const bool is_last = step + 1 == steps;
    if (!is_last && (accumulates_in_f32 || step == 0)) continue;
    const P rounded = with_short_float(type, [&]<class T>(T) { return narrow_pack<T, P>(result); });
    if (is_last) return rounded;
    result = widen(rounded);
  }
}

/// Reduces the first `count` packs, of any type but the 8-bit floats. Unlike a reducer, this
/// function branches on `type` and `op` at run time.
template <class P, std::size_t max_count>
TUTTI_DEVICE P reduce_packs(DataType type, Op op, const std::array<P, max_count>& packs,
                            int count) {
  if (count <= 1) return packs[0];
  const auto reduce = [&](auto reducer) {
    return reducer.template reduce<max_count>(count, [&](int i) { return packs[i]; });
  };
  const ReducerKind kind = reducer_kind(type, op);
  // Of the types that have no kind, only i16 reaches this function.
  if (kind == ReducerKind::none) return with_reducer_of<std::uint16_t>(type, op, reduce);
  return with_reducer(kind, type, op, reduce);
}

/// Returns an operation's result, given the reduction of its sources: the identity if there are no
/// sources, and for avg the quotient by `divisor`.
template <class P>
TUTTI_DEVICE P finalize(DataType type, Op op, const P& reduced, int sources, int divisor) {
  if (sources > 0 && (op != Op::avg || divisor == 1)) return reduced;
  return with_element(type, [&]<class T>(T) {
    return zip_with<T>(reduced, reduced, [&](T sum, T) {
      if constexpr (ShortFloat<T> && sizeof(T) == 1)
        return identity<T>(op);  // `reduce_in_f32` does the division.
      else
        return sources == 0 ? identity<T>(op) : divide(sum, divisor);
    });
  });
}

}  // namespace tutti::cuda
