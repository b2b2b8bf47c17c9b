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

/// Reductions proceed in blocks of this size, so that a result stays in the L1 cache until it has
/// been copied to all targets.
constexpr std::int64_t reduce_block_bytes = 2048;

/// The compiler vectorizes this loop for the instruction set of the function that inlines it.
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

/// Converts from the short float `T` to f32 if `widens`, and otherwise back.
template <class T, bool widens>
[[gnu::always_inline]] inline void convert_all(std::byte* to, const std::byte* from,
                                               std::int64_t count) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) {
    if constexpr (widens)
      reinterpret_cast<float*>(to)[i] = reinterpret_cast<const T*>(from)[i].widen();
    else
      reinterpret_cast<T*>(to)[i] = T::narrow(reinterpret_cast<const float*>(from)[i]);
  }
}

template <class T, bool widens>
void convert_portable(std::byte* to, const std::byte* from, std::int64_t count) {
  convert_all<T, widens>(to, from, count);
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

/// The f16 loop uses intrinsics, because compilers do not generate the F16C conversions on their
/// own.
template <Op op>
[[gnu::target("avx2,f16c")]] void combine_f16c(std::byte* to, const std::byte* a,
                                               const std::byte* b, std::int64_t bytes) {
  constexpr std::int64_t width = sizeof(__m128i);
  std::int64_t offset = 0;
  for (; offset + width <= bytes; offset += width) {
    const __m256 left =
        _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(a + offset)));
    const __m256 right =
        _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(b + offset)));
    __m256 result = op == Op::prod ? left * right : left + right;
    if (op == Op::min)
      result = _mm256_or_ps(_mm256_min_ps(left, right), _mm256_min_ps(right, left));
    if (op == Op::max)
      result = -_mm256_or_ps(_mm256_min_ps(-left, -right), _mm256_min_ps(-right, -left));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to + offset),
                     _mm256_cvtps_ph(result, _MM_FROUND_TO_NEAREST_INT));
  }
  combine_all<Half, op>(to + offset, a + offset, b + offset, bytes - offset);
}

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

template <class T, Op op>
Combine select_combine([[maybe_unused]] InstructionSet set) {
#ifdef __x86_64__
  if constexpr (std::is_same_v<T, Half>) {
    if (set != InstructionSet::portable) return combine_f16c<op>;
  } else {
    if (set == InstructionSet::avx512) return combine_avx512<T, op>;
    if (set == InstructionSet::avx2) return combine_avx2<T, op>;
  }
#endif
  return combine_portable<T, op>;
}

/// If `Width` is a compile-time constant, each row's memcpy compiles to one load and one store.
template <class Width>
void copy_rows(Rows to, Rows from, std::int64_t rows, Width width) {
  for (std::int64_t row = 0; row < rows; ++row) std::memcpy(to[row], from[row], width);
}

/// If `width` is one of `widths`, copies the rows with a loop that is compiled for that width, and
/// returns true. Otherwise copies nothing and returns false.
template <std::int64_t... widths>
bool copy_narrow_rows(Rows to, Rows from, std::int64_t rows, std::int64_t width) {
  return ((width == widths &&
           (copy_rows(to, from, rows, std::integral_constant<std::int64_t, widths>()), true)) ||
          ...);
}

void copy_non_temporal(std::byte* to, const std::byte* from, std::int64_t bytes) {
  std::int64_t offset = 0;
#ifdef __x86_64__
  constexpr std::int64_t cache_line = 64;
  // Use non-temporal stores only for long rows. These stores pay off for whole cache lines, and a
  // short row has few of those.
  if (bytes >= 16 * cache_line) {
    offset = -reinterpret_cast<std::intptr_t>(to) & (cache_line - 1);
    std::memcpy(to, from, offset);
    for (; offset + cache_line <= bytes; offset += cache_line)
      for (std::size_t i = 0; i < cache_line / sizeof(__m128i); ++i)
        _mm_stream_si128(reinterpret_cast<__m128i*>(to + offset) + i,
                         _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + offset) + i));
  }
#endif
  std::memcpy(to + offset, from + offset, bytes - offset);
}

/// A release store does not order non-temporal stores, so they need their own fence.
void fence_non_temporal() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

}  // namespace

InstructionSet best_instruction_set() {
#ifdef __x86_64__
  // The f16 loop also needs F16C. That needs no check, because every processor with AVX2 has it.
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
    return with_op<T>(op, [&]<Op known>(std::integral_constant<Op, known>) {
      // Pairs that compute the same bits share one loop, which shortens the build.
      if constexpr (std::is_same_v<T, Boolean>)
        return select_combine<Boolean, logical_op(known)>(set);
      else
        return select_combine<std::conditional_t<is_bitwise(known), std::uint8_t, T>, known>(set);
    });
  });
}

WideLoops find_wide_loops(DataType type, Op op, InstructionSet set) {
  if (!rounds_to_short_float(type, op)) return {};
  return with_short_float(type, [&]<class T>(T) {
    return WideLoops{select_convert<T, true>(set), find_combine(DataType::f32, op, set),
                     select_convert<T, false>(set)};
  });
}

void ReduceCopy::run(std::span<const Rows> sources, std::span<const Rows> targets,
                     std::int64_t width, std::int64_t rows, int divisor) const {
  const bool divides = divisor > 1 && op_ == Op::avg;
  if (sources.size() == 1 && !divides) return copy(sources[0], targets, width, rows);
  // With only one reduction or one division, `run_in_own_type` rounds once too, and is faster.
  if (wide_.widen != nullptr && sources.size() > (divides ? 1U : 2U))
    return run_in_f32(sources, targets, width, rows, divides ? divisor : 1);
  run_in_own_type(sources, targets, width, rows, divides ? divisor : 1);
}

void ReduceCopy::run_in_own_type(std::span<const Rows> sources, std::span<const Rows> targets,
                                 std::int64_t width, std::int64_t rows, int divisor) const {
  for (std::int64_t row = 0; row < rows; ++row)
    for (std::int64_t offset = 0; offset < width; offset += reduce_block_bytes) {
      const std::int64_t bytes = std::min(reduce_block_bytes, width - offset);
      std::byte* result = targets[0][row] + offset;
      // A target may also be a later source, so partial results go to a buffer on the stack.
      alignas(64) std::array<std::byte, reduce_block_bytes> partial;
      const std::byte* left = sources.empty() ? nullptr : sources[0][row] + offset;
      for (std::size_t source = 1; source < sources.size(); ++source) {
        std::byte* to = source + 1 == sources.size() ? result : partial.data();
        combine_(to, left, sources[source][row] + offset, bytes);
        left = to;
      }
      if (sources.empty()) fill_identity(result, bytes);
      if (divisor > 1) divide(result, left, bytes, divisor);
      for (const Rows& target : targets.subspan(1))
        std::memcpy(target[row] + offset, result, bytes);
    }
}

void ReduceCopy::run_in_f32(std::span<const Rows> sources, std::span<const Rows> targets,
                            std::int64_t width, std::int64_t rows, int divisor) const {
  constexpr std::int64_t block_elements = reduce_block_bytes / sizeof(float);
  alignas(64) std::array<float, block_elements> totals;
  alignas(64) std::array<float, block_elements> operands;
  auto* total = reinterpret_cast<std::byte*>(totals.data());
  auto* operand = reinterpret_cast<std::byte*>(operands.data());
  const int size = size_of(type_);
  for (std::int64_t row = 0; row < rows; ++row)
    for (std::int64_t offset = 0; offset < width; offset += block_elements * size) {
      const std::int64_t count = std::min(block_elements, (width - offset) / size);
      wide_.widen(total, sources[0][row] + offset, count);
      for (const Rows& source : sources.subspan(1)) {
        wide_.widen(operand, source[row] + offset, count);
        wide_.combine(total, total, operand, count * std::int64_t{sizeof(float)});
      }
      if (divisor > 1)
        for (float& sum : std::span(totals).first(count)) sum = tutti::divide(sum, divisor);
      std::byte* result = targets[0][row] + offset;
      wide_.narrow(result, total, count);
      for (const Rows& target : targets.subspan(1))
        std::memcpy(target[row] + offset, result, count * size);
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
