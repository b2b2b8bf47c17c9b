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

#endif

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

}  // namespace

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
  return {find_convert(type, DataType::f32, set), find_combine(DataType::f32, op, set),
          find_convert(DataType::f32, type, set)};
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
                      std::int64_t rows) const {
  for (const Rows& target : targets) {
    if (target.first == source.first) continue;
    copy_rows(target, source, width, rows, set_);
    if (target.is_non_temporal) fence_non_temporal();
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
