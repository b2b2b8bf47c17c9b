#include <tutti/runtime/common/cast.h>
#include <tutti/runtime/cpu/convert.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace tutti::cpu {
namespace {

/// Converts from the short float `T` to f32 if `widens`, and otherwise back. The compiler
/// vectorizes this loop for the instruction set of the function that inlines it.
template <class T, bool widens>
[[gnu::always_inline]] inline void convert_all(std::byte* to, const std::byte* from,
                                               std::int64_t count) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) {
    if constexpr (widens)
      reinterpret_cast<float*>(to)[i] = cast_to_f32(reinterpret_cast<const T*>(from)[i]);
    else
      reinterpret_cast<T*>(to)[i] = cast_from_f32<T>(reinterpret_cast<const float*>(from)[i]);
  }
}

template <class T, bool widens>
void convert_portable(std::byte* to, const std::byte* from, std::int64_t count) {
  convert_all<T, widens>(to, from, count);
}

#ifdef __x86_64__

template <class T, bool widens>
[[gnu::target("avx2")]] void convert_avx2(std::byte* to, const std::byte* from,
                                          std::int64_t count) {
  convert_all<T, widens>(to, from, count);
}

template <class T, bool widens>
[[gnu::target("avx512f,avx512bw,avx512dq,avx512vl")]] void convert_avx512(std::byte* to,
                                                                          const std::byte* from,
                                                                          std::int64_t count) {
  convert_all<T, widens>(to, from, count);
}

/// Compilers do not generate the F16C conversions on their own.
template <bool widens>
[[gnu::target("avx2,f16c")]] void convert_f16c(std::byte* to, const std::byte* from,
                                               std::int64_t count) {
  constexpr std::int64_t lanes = sizeof(__m256) / sizeof(float);
  for (; count >= lanes; count -= lanes) {
    if constexpr (widens)
      _mm256_storeu_ps(reinterpret_cast<float*>(to),
                       _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
    else
      _mm_storeu_si128(reinterpret_cast<__m128i*>(to),
                       _mm256_cvtps_ph(_mm256_loadu_ps(reinterpret_cast<const float*>(from)),
                                       _MM_FROUND_TO_NEAREST_INT));
    to += widens ? sizeof(__m256) : sizeof(__m128i);
    from += widens ? sizeof(__m128i) : sizeof(__m256);
  }
  convert_all<Half, widens>(to, from, count);
}

#endif

template <class T, bool widens>
Convert select_convert([[maybe_unused]] InstructionSet set) {
#ifdef __x86_64__
  if constexpr (std::is_same_v<T, Half>) {
    if (set != InstructionSet::portable) return convert_f16c<widens>;
  } else {
    if (set == InstructionSet::avx512) return convert_avx512<T, widens>;
    if (set == InstructionSet::avx2) return convert_avx2<T, widens>;
  }
#endif
  return convert_portable<T, widens>;
}

}  // namespace

Convert find_convert(DataType from, DataType to, InstructionSet set) {
  const bool widens = to == DataType::f32;
  return with_short_float(widens ? from : to, [&]<class T>(T) {
    return widens ? select_convert<T, true>(set) : select_convert<T, false>(set);
  });
}

}  // namespace tutti::cpu
