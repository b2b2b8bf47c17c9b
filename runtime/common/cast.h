// Casts among f32 and the short floats, which give PyTorch's bits on the CPU and on a GPU.
//
// The arithmetic of element.h leaves the bits of a NaN unspecified, so they are set here. PyTorch's
// own NaNs depend on its loop in two cases. From f32 to bf16 this follows its scalar loop, and from
// f16 to f32 its vectorized loop.
#pragma once

#include <tutti/runtime/common/element.h>

namespace tutti {

/// Converts exactly. A NaN keeps its sign and payload, and that of an IEEE format becomes quiet.
template <class From>
constexpr float cast_to_f32(From value) {
  if constexpr (std::is_same_v<From, float>) {
    return value;
  } else if constexpr (std::is_same_v<From, Half>) {
    const std::uint32_t bits = value.bits;
    const std::uint32_t nan = (bits & 0x8000) << 16 | 0x7fc00000 | bits << 13;
    return (bits & 0x7fff) > 0x7c00 ? std::bit_cast<float>(nan) : value.widen();
  } else if constexpr (std::is_same_v<From, Float8E5M2>) {
    const std::uint32_t quiet = (value.bits & 0x7fU) > 0x7c ? 0x400000 : 0;
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value.widen()) | quiet);
  } else {
    return value.widen();
  }
}

/// Rounds to nearest, ties to even.
template <class To>
constexpr To cast_from_f32(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  [[maybe_unused]] const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
  if constexpr (std::is_same_v<To, float>) {
    return value;
  } else if constexpr (std::is_same_v<To, Half>) {
    const std::uint32_t nan = (bits >> 16 & 0x8000) | 0x7e00 | (bits >> 13 & 0x3ff);
    return {static_cast<std::uint16_t>(is_nan ? nan : To::narrow(value).bits)};
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return {static_cast<std::uint16_t>(is_nan ? 0x7fc0 : To::narrow(value).bits)};
  } else {
    return To::narrow(value);
  }
}

template <class To, class From>
constexpr To cast(From value) {
  return cast_from_f32<To>(cast_to_f32(value));
}

/// Like `with_element`, for f32 or a short float.
template <class Visit>
TUTTI_DEVICE auto with_castable(DataType type, Visit visit) {
  if (type == DataType::f32) return visit(float{});
  return with_short_float(type, visit);
}

}  // namespace tutti
