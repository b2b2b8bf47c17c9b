#include <tutti/runtime/common/element.h>
#include <tutti/runtime/cpu/reduce_copy.h>

#include <algorithm>
#include <array>
#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace tutti::cpu {
namespace {

/// A reduction works in blocks, which stay in the L1 cache until they are in all targets.
constexpr std::int64_t block_bytes = 2048;

/// The compiler vectorizes this for the instruction set of whichever function it is inlined in.
template <class T, Op op>
[[gnu::always_inline]] inline void combine_all(std::byte* to, const std::byte* a,
                                               const std::byte* b, std::int64_t bytes) {
  T* results = reinterpret_cast<T*>(to);
  const T* left = reinterpret_cast<const T*>(a);
  const T* right = reinterpret_cast<const T*>(b);
  const std::size_t count = bytes / sizeof(T);
#pragma omp simd
  for (std::size_t i = 0; i < count; ++i) results[i] = combine<op>(left[i], right[i]);
}

template <class T, Op op>
void combine_portable(std::byte* to, const std::byte* a, const std::byte* b, std::int64_t bytes) {
  combine_all<T, op>(to, a, b, bytes);
}

#ifdef __x86_64__

template <class T, Op op>
[[gnu::target("avx2")]] void combine_avx2(std::byte* to, const std::byte* a, const std::byte* b,
                                          std::int64_t bytes) {
  combine_all<T, op>(to, a, b, bytes);
}

template <class T, Op op>
[[gnu::target("avx512f,avx512bw,avx512dq,avx512vl")]] void combine_avx512(std::byte* to,
                                                                          const std::byte* a,
                                                                          const std::byte* b,
                                                                          std::int64_t bytes) {
  combine_all<T, op>(to, a, b, bytes);
}

/// No compiler finds the conversion instructions by itself.
template <Op op>
[[gnu::target("avx2,f16c")]] void combine_halves(std::byte* to, const std::byte* a,
                                                 const std::byte* b, std::int64_t bytes) {
  constexpr std::int64_t width = sizeof(__m128i);
  std::int64_t at = 0;
  for (; at + width <= bytes; at += width) {
    const __m256 left = _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(a + at)));
    const __m256 right = _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(b + at)));
    __m256 result = op == Op::prod ? left * right : left + right;
    if (op == Op::min)
      result = _mm256_or_ps(_mm256_min_ps(left, right), _mm256_min_ps(right, left));
    if (op == Op::max)
      result = -_mm256_or_ps(_mm256_min_ps(-left, -right), _mm256_min_ps(-right, -left));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to + at),
                     _mm256_cvtps_ph(result, _MM_FROUND_TO_NEAREST_INT));
  }
  combine_all<Half, op>(to + at, a + at, b + at, bytes - at);
}

#endif

template <class T, Op op>
Combine choose([[maybe_unused]] InstructionSet set) {
#ifdef __x86_64__
  if constexpr (std::is_same_v<T, Half>) {
    if (set != InstructionSet::portable) return combine_halves<op>;
  } else {
    if (set == InstructionSet::avx512) return combine_avx512<T, op>;
    if (set == InstructionSet::avx2) return combine_avx2<T, op>;
  }
#endif
  return combine_portable<T, op>;
}

/// A copy whose size the compiler knows is one load and one store.
template <class Width>
void copy_rows(Rows to, Rows from, std::int64_t rows, Width width) {
  for (std::int64_t row = 0; row < rows; ++row) std::memcpy(to[row], from[row], width);
}

template <std::int64_t... widths>
bool copy_narrow_rows(Rows to, Rows from, std::int64_t rows, std::int64_t width) {
  return ((width == widths &&
           (copy_rows(to, from, rows, std::integral_constant<std::int64_t, widths>()), true)) ||
          ...);
}

void copy_non_temporal(std::byte* to, const std::byte* from, std::int64_t bytes) {
  std::int64_t at = 0;
#ifdef __x86_64__
  constexpr std::int64_t line = 64;
  // In a shorter row, too many lines are only partly written.
  if (bytes >= 16 * line) {
    at = -reinterpret_cast<std::intptr_t>(to) & (line - 1);
    std::memcpy(to, from, at);
    for (; at + line <= bytes; at += line)
      for (std::size_t i = 0; i < line / sizeof(__m128i); ++i)
        _mm_stream_si128(reinterpret_cast<__m128i*>(to + at) + i,
                         _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at) + i));
  }
#endif
  std::memcpy(to + at, from + at, bytes - at);
}

/// A release store does not order non-temporal stores.
void fence_non_temporal() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

}  // namespace

InstructionSet best_instruction_set() {
#ifdef __x86_64__
  // Every processor with AVX2 has F16C too.
  if (!__builtin_cpu_supports("avx2")) return InstructionSet::portable;
  const bool avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  return avx512 ? InstructionSet::avx512 : InstructionSet::avx2;
#else
  return InstructionSet::portable;
#endif
}

Combine find_combine(DataType type, Op op, InstructionSet set) {
  return with_element(type, [&]<class T>(T) {
    return with_op(op, [&](auto constant) { return choose<T, decltype(constant)::value>(set); });
  });
}

void ReduceCopy::run(std::span<const Rows> sources, std::span<const Rows> targets,
                     std::int64_t width, std::int64_t rows, int divisor) const {
  const bool divides = divisor > 1 && op_ == Op::avg;
  if (sources.size() == 1 && !divides) return copy(sources[0], targets, width, rows);

  for (std::int64_t row = 0; row < rows; ++row)
    for (std::int64_t at = 0; at < width; at += block_bytes) {
      const std::int64_t bytes = std::min(block_bytes, width - at);
      std::byte* result = targets[0][row] + at;
      // A target may be a later source, so partial results go to a buffer in the L1 cache.
      alignas(64) std::array<std::byte, block_bytes> partial;
      const std::byte* left = sources.empty() ? nullptr : sources[0][row] + at;
      for (std::size_t source = 1; source < sources.size(); ++source) {
        std::byte* to = source + 1 == sources.size() ? result : partial.data();
        combine_(to, left, sources[source][row] + at, bytes);
        left = to;
      }
      if (sources.empty()) fill_identity(result, bytes);
      if (divides) divide(result, left, bytes, divisor);
      for (const Rows& target : targets.subspan(1)) std::memcpy(target[row] + at, result, bytes);
    }
}

void ReduceCopy::copy(Rows source, std::span<const Rows> targets, std::int64_t width,
                      std::int64_t rows) {
  for (const Rows& target : targets) {
    if (target.first == source.first) continue;
    if (rows > 1 && copy_narrow_rows<1, 2, 4, 8, 16, 32>(target, source, rows, width)) continue;
    if (!target.is_non_temporal) {
      copy_rows(target, source, rows, width);
      continue;
    }
    for (std::int64_t row = 0; row < rows; ++row)
      copy_non_temporal(target[row], source[row], width);
    fence_non_temporal();
  }
}

void ReduceCopy::fill_identity(std::byte* to, std::int64_t bytes) const {
  with_element(type_, [&]<class T>(T) {
    std::fill_n(reinterpret_cast<T*>(to), bytes / sizeof(T), identity<T>(op_));
  });
}

void ReduceCopy::divide(std::byte* to, const std::byte* from, std::int64_t bytes,
                        int divisor) const {
  with_element(type_, [&]<class T>(T) {
    const std::size_t elements = bytes / sizeof(T);
    const T* sums = reinterpret_cast<const T*>(from);
    T* means = reinterpret_cast<T*>(to);
#pragma omp simd
    for (std::size_t i = 0; i < elements; ++i) means[i] = tutti::divide(sums[i], divisor);
  });
}

}  // namespace tutti::cpu
