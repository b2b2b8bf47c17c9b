// Reduction arithmetic on single elements. The CPU and GPU code share these functions, so their
// results are bit-identical, except for NaN payloads.
#pragma once

#include <tutti/dsl/op.h>
#include <tutti/runtime/data_type.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

#ifdef __CUDACC__
// Force inlining: a real call would pass its arguments on the stack, which is slow local memory on
// a GPU.
#define TUTTI_DEVICE __device__ __forceinline__
#else
#define TUTTI_DEVICE inline
#endif

namespace tutti {

/// IEEE binary16. The floats of 8 and 16 bits compute in `float`: `widen` converts exactly, and
/// `narrow` rounds to nearest, ties to even.
struct Half {
  std::uint16_t bits;

  constexpr float widen() const {
#ifdef __CUDA_ARCH__
    float exact = 0;
    asm("cvt.f32.f16 %0, %1;" : "=f"(exact) : "h"(bits));
    return exact;
#else
    const std::uint32_t magnitude = bits & 0x7fffU;
    const std::uint32_t exponent_shift = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
    const std::uint32_t wide =
        magnitude < 0x400 ? std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F)
                          : (magnitude << 13) + (exponent_shift << 23);
    return std::bit_cast<float>(wide | (bits & 0x8000U) << 16);
#endif
  }

  static constexpr Half narrow(float value) {
#ifdef __CUDA_ARCH__
    Half nearest{};
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(nearest.bits) : "f"(value));
    return nearest;
#else
    const auto wide = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = wide & 0x7fffffff;
    std::uint32_t rounded = (magnitude - ((127 - 15) << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    // For a result that is a subnormal half, adding 0.5 does the rounding: floats just above 0.5
    // are 2^-24 apart, as subnormal halves are.
    if (magnitude < 0x38800000)
      rounded = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7ff;
    if (magnitude >= 0x47800000) rounded = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    return {static_cast<std::uint16_t>(rounded | (wide >> 16 & 0x8000))};
#endif
  }
};

struct BFloat16 {
  std::uint16_t bits;

  constexpr float widen() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

  static constexpr BFloat16 narrow(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    BFloat16 nearest{};
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(nearest.bits) : "f"(value));
    return nearest;
#else
    const auto wide = std::bit_cast<std::uint32_t>(value);
    const bool is_nan = (wide & 0x7fffffff) > 0x7f800000;
    return {static_cast<std::uint16_t>(
        (is_nan ? wide | 0x400000 : wide + 0x7fff + (wide >> 16 & 1)) >> 16)};
#endif
  }
};

/// A float of 8 bits, which converts as in PyTorch. With an infinity, the format is IEEE's, and
/// overflow gives the infinity. Without one, only the largest magnitude is NaN, and overflow gives
/// the largest finite value. The conversions have no branches, so that compilers vectorize them.
template <int fraction_bits, bool has_infinity>
struct Float8 {
  std::uint8_t bits;

  constexpr float widen() const {
    const std::uint32_t magnitude = bits & 0x7fU;
    // For a subnormal, add the smallest normal number to the bits, and subtract it as a float.
    const std::uint32_t subnormal_mask = 0U - static_cast<std::uint32_t>(magnitude < leading_one);
    const std::uint32_t normal = magnitude | (subnormal_mask & leading_one);
    const float finite = std::bit_cast<float>((normal << dropped_bits) + min_normal - (1U << 23)) -
                         std::bit_cast<float>(subnormal_mask & min_normal);
    const std::uint32_t special = magnitude > max_finite ? 0x7f800000 : 0;
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(finite) | special |
                                (bits & 0x80U) << 24);
  }

  static constexpr Float8 narrow(float value) {
    constexpr std::uint32_t overflow = max_finite + (has_infinity ? 1 : 0);
    const auto wide = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude =
        std::min(wide & 0x7fffffff, (overflow << dropped_bits) + min_normal - (1U << 23));
    const std::uint32_t exponent = std::max(magnitude & 0x7f800000, std::uint32_t{min_normal});
    // The ULP of `addend` equals that of the result, so the addition does the rounding.
    const std::uint32_t addend = exponent + (dropped_bits << 23);
    const std::uint32_t significand = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) +
                                                                   std::bit_cast<float>(addend)) -
                                      addend;
    const std::uint32_t nan = (wide & 0x7fffffff) > 0x7f800000 ? 0x7f : 0;
    return {static_cast<std::uint8_t>((((exponent - min_normal) >> dropped_bits) + significand) |
                                      nan | (wide >> 24 & 0x80))};
  }

  static constexpr std::uint32_t dropped_bits = 23 - fraction_bits;
  static constexpr std::uint32_t leading_one = 1U << fraction_bits;
  static constexpr std::uint32_t max_finite = has_infinity ? 0x7f - leading_one : 0x7e;
  /// The smallest normal number, as the bits of an f32.
  static constexpr std::uint32_t min_normal = (129 - (1U << (6 - fraction_bits))) << 23;
};

using Float8E4M3 = Float8<3, false>;
using Float8E5M2 = Float8<2, true>;

template <class T>
concept ShortFloat = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16> ||
                     std::is_same_v<T, Float8E4M3> || std::is_same_v<T, Float8E5M2>;

/// A truth value. Unlike `bool`, it may hold any byte.
enum class Boolean : std::uint8_t {};

constexpr std::uint8_t to_bit(Boolean value) { return value == Boolean{} ? 0 : 1; }

/// Returns the bitwise operation that computes `op` on truth values of 0 and 1. A bitwise
/// operation stays as it is.
constexpr Op logical_op(Op op) {
  if (op == Op::sum || op == Op::max) return Op::bor;
  return is_bitwise(op) ? op : Op::band;
}

/// Returns whether the result of `op` can depend on CommunicatorOptions::accumulate_in_f32. min and
/// max never round.
constexpr bool rounds_to_short_float(DataType type, Op op) {
  return is_short_float(type) && op != Op::min && op != Op::max;
}

/// Returns a minimum that is commutative: NaN propagates, and -0 is less than +0.
template <class Float>
constexpr Float float_minimum(Float a, Float b) {
  using Bits = std::conditional_t<sizeof(Float) == 4, std::uint32_t, std::uint64_t>;
  return std::bit_cast<Float>(std::bit_cast<Bits>(a < b ? a : b) |
                              std::bit_cast<Bits>(b < a ? b : a));
}

/// Returns `a op b`. Integer overflow wraps around.
template <Op op, class T>
constexpr T combine(T a, T b) {
  if constexpr (ShortFloat<T>) {
    return T::narrow(combine<op>(a.widen(), b.widen()));
  } else if constexpr (std::is_same_v<T, Boolean>) {
    return T{combine<logical_op(op)>(to_bit(a), to_bit(b))};
  } else if constexpr (op == Op::band) {
    return static_cast<T>(a & b);
  } else if constexpr (is_bitwise(op)) {
    return static_cast<T>(op == Op::bor ? a | b : a ^ b);
  } else if constexpr (op == Op::min || op == Op::max) {
    if constexpr (std::is_integral_v<T>)
      return (a < b) == (op == Op::min) ? a : b;
    else
      return op == Op::min ? float_minimum(a, b) : -float_minimum(-a, -b);
  } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    using Unsigned = std::make_unsigned_t<T>;
    return static_cast<T>(combine<op>(static_cast<Unsigned>(a), static_cast<Unsigned>(b)));
  } else {
    // A product of 16-bit integers could overflow the `int` that they are promoted to.
    const std::common_type_t<T, unsigned> left = a;
    return static_cast<T>(op == Op::prod ? left * b : left + b);
  }
}

/// Returns the identity element of `op`, which is the result of reducing no values.
template <class T>
constexpr T identity(Op op) {
  using Limits = std::numeric_limits<T>;
  if constexpr (ShortFloat<T>) {
    return T::narrow(identity<float>(op));
  } else if constexpr (std::is_same_v<T, Boolean>) {
    return logical_op(op) == Op::band ? T{1} : T{0};
  } else {
    if (std::is_integral_v<T> && op == Op::band) return static_cast<T>(-1);
    if (op == Op::min) return Limits::has_infinity ? Limits::infinity() : Limits::max();
    if (op == Op::max)
      return Limits::has_infinity ? static_cast<T>(-Limits::infinity()) : Limits::min();
    return op == Op::prod ? 1 : 0;
  }
}

/// Returns `sum / count`, for avg. Integers round toward zero.
template <class T>
constexpr T divide(T sum, int count) {
  if constexpr (ShortFloat<T>) {
    return T::narrow(divide(sum.widen(), count));
  } else if constexpr (std::is_same_v<T, Boolean>) {
    return sum;  // Booleans have no avg.
  } else {
    using Wide = std::common_type_t<T, int>;
    return static_cast<T>(static_cast<Wide>(sum) / static_cast<Wide>(count));
  }
}

/// Calls `visit` with a zero of the C++ type that represents `type`. A complex number is reduced
/// as two real numbers, so `visit` gets the type of those.
template <class Visit>
TUTTI_DEVICE auto with_element(DataType type, Visit visit) {
  // clang-format off
  switch (type) {
    case DataType::f16: return visit(Half{});
    case DataType::bf16: return visit(BFloat16{});
    case DataType::f32: case DataType::c64: return visit(float{});
    case DataType::f64: case DataType::c128: return visit(double{});
    case DataType::i8: return visit(std::int8_t{});
    case DataType::u8: return visit(std::uint8_t{});
    case DataType::i32: return visit(std::int32_t{});
    case DataType::u32: return visit(std::uint32_t{});
    case DataType::i64: return visit(std::int64_t{});
    case DataType::boolean: return visit(Boolean{});
    case DataType::i16: return visit(std::int16_t{});
    case DataType::f8e4m3: return visit(Float8E4M3{});
    case DataType::f8e5m2: return visit(Float8E5M2{});
    default: return visit(std::uint64_t{});
  }
  // clang-format on
}

/// Like `with_element`, for a type for which `is_short_float` holds.
template <class Visit>
TUTTI_DEVICE auto with_short_float(DataType type, Visit visit) {
  if (type == DataType::f16) return visit(Half{});
  if (type == DataType::bf16) return visit(BFloat16{});
  if (type == DataType::f8e4m3) return visit(Float8E4M3{});
  return visit(Float8E5M2{});
}

/// Calls `visit` with `op` as a compile-time constant. avg becomes sum; the caller divides
/// afterward. `op` must be valid for elements of type `T`.
template <class T, class Visit>
TUTTI_DEVICE auto with_op(Op op, Visit visit) {
  if constexpr (!ShortFloat<T> && !std::is_floating_point_v<T>) {
    if (op == Op::band) return visit(std::integral_constant<Op, Op::band>{});
    if (op == Op::bor) return visit(std::integral_constant<Op, Op::bor>{});
    if (op == Op::bxor) return visit(std::integral_constant<Op, Op::bxor>{});
  }
  // clang-format off
  switch (op) {
    case Op::prod: return visit(std::integral_constant<Op, Op::prod>{});
    case Op::min: return visit(std::integral_constant<Op, Op::min>{});
    case Op::max: return visit(std::integral_constant<Op, Op::max>{});
    default: return visit(std::integral_constant<Op, Op::sum>{});
  }
  // clang-format on
}

}  // namespace tutti
