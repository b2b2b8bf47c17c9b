// Reduction arithmetic on single elements. The CPU and GPU code share these functions, so their
// results are bit-identical, except for NaN payloads.
#pragma once

#include <tutti/dsl/op.h>
#include <tutti/runtime/data_type.h>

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

/// IEEE binary16. Half and BFloat16 compute in `float`: `widen` converts exactly, and `narrow`
/// rounds to nearest, ties to even.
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

template <class T>
concept ShortFloat = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;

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
  } else if constexpr (op == Op::min || op == Op::max) {
    if constexpr (std::is_integral_v<T>)
      return (a < b) == (op == Op::min) ? a : b;
    else
      return op == Op::min ? float_minimum(a, b) : -float_minimum(-a, -b);
  } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    using Unsigned = std::make_unsigned_t<T>;
    return static_cast<T>(combine<op>(static_cast<Unsigned>(a), static_cast<Unsigned>(b)));
  } else {
    return static_cast<T>(op == Op::prod ? a * b : a + b);
  }
}

/// Returns the identity element of `op`, which is the result of reducing no values.
template <class T>
constexpr T identity(Op op) {
  using Limits = std::numeric_limits<T>;
  if constexpr (ShortFloat<T>) {
    return T::narrow(identity<float>(op));
  } else {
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
  } else {
    using Wide = std::common_type_t<T, int>;
    return static_cast<T>(static_cast<Wide>(sum) / static_cast<Wide>(count));
  }
}

/// Calls `visit` with a zero of the C++ type that represents `type`.
template <class Visit>
TUTTI_DEVICE auto with_element(DataType type, Visit visit) {
  // clang-format off
  switch (type) {
    case DataType::f16: return visit(Half{});
    case DataType::bf16: return visit(BFloat16{});
    case DataType::f32: return visit(float{});
    case DataType::f64: return visit(double{});
    case DataType::i8: return visit(std::int8_t{});
    case DataType::u8: return visit(std::uint8_t{});
    case DataType::i32: return visit(std::int32_t{});
    case DataType::u32: return visit(std::uint32_t{});
    case DataType::i64: return visit(std::int64_t{});
    default: return visit(std::uint64_t{});
  }
  // clang-format on
}

/// Calls `visit` with `op` as a compile-time constant. avg becomes sum; the caller divides
/// afterward.
template <class Visit>
TUTTI_DEVICE auto with_op(Op op, Visit visit) {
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
