#include <tutti/runtime/common/element.h>
#include <tutti/runtime/cpu/reduce_copy.h>

#include <algorithm>
#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace tutti::cpu {
namespace {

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
void copy_rows(const Transfer& transfer, Width width) {
  const Rows from = transfer.from;
  const Rows to = transfer.to;
  for (std::int64_t row = 0, rows = transfer.rows; row < rows; ++row)
    std::memcpy(to[row], from[row], width);
}

template <std::int64_t... widths>
bool copy_narrow_rows(const Transfer& transfer) {
  return ((transfer.width == widths &&
           (copy_rows(transfer, std::integral_constant<std::int64_t, widths>()), true)) ||
          ...);
}

void stream_rows(const Transfer& transfer) {
#ifdef __x86_64__
  constexpr std::int64_t line = 64;
  const std::int64_t bytes = transfer.width;
  // In a shorter row, too many lines are only partly written.
  if (bytes < 16 * line) return Mover::copy(transfer);
  for (std::int64_t row = 0; row < transfer.rows; ++row) {
    std::byte* to = transfer.to[row];
    const std::byte* from = transfer.from[row];
    std::int64_t at = -reinterpret_cast<std::intptr_t>(to) & (line - 1);
    std::memcpy(to, from, at);
    for (; at + line <= bytes; at += line)
      for (std::size_t i = 0; i < line / sizeof(__m128i); ++i)
        _mm_stream_si128(reinterpret_cast<__m128i*>(to + at) + i,
                         _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at) + i));
    std::memcpy(to + at, from + at, bytes - at);
  }
  _mm_sfence();  // a release store does not order these
#else
  Mover::copy(transfer);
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

void Mover::move(const Transfer& transfer, bool streams) const {
  if (!transfer.operand.exist()) {
    if (transfer.to.first != transfer.from.first) (streams ? stream_rows : copy)(transfer);
    if (transfer.also_to.exist() && transfer.also_to.first != transfer.from.first)
      copy({.from = transfer.to,
            .to = transfer.also_to,
            .width = transfer.width,
            .rows = transfer.rows});
    return;
  }
  // A second copy follows closely, while the result is in the nearest cache.
  const std::int64_t piece = transfer.also_to.exist() ? 2048 : transfer.width;
  for (std::int64_t row = 0; row < transfer.rows; ++row)
    for (std::int64_t at = 0; at < transfer.width; at += piece) {
      const std::int64_t bytes = std::min(piece, transfer.width - at);
      combine_(transfer.to[row] + at, transfer.from[row] + at, transfer.operand[row] + at, bytes);
      if (transfer.also_to.exist())
        std::memcpy(transfer.also_to[row] + at, transfer.to[row] + at, bytes);
    }
}

void Mover::copy(const Transfer& transfer) {
  if (transfer.rows == 1 || !copy_narrow_rows<1, 2, 4, 8, 16, 32>(transfer))
    copy_rows(transfer, transfer.width);
}

void Mover::fill_identity(const Transfer& transfer) const {
  with_element(type_, [&]<class T>(T) {
    for (std::int64_t row = 0; row < transfer.rows; ++row)
      std::fill_n(reinterpret_cast<T*>(transfer.to[row]), transfer.width / sizeof(T),
                  identity<T>(op_));
  });
}

void Mover::divide(const Transfer& transfer, int count) const {
  with_element(type_, [&]<class T>(T) {
    const std::size_t elements = transfer.width / sizeof(T);
    for (std::int64_t row = 0; row < transfer.rows; ++row) {
      const T* sums = reinterpret_cast<const T*>(transfer.from[row]);
      T* means = reinterpret_cast<T*>(transfer.to[row]);
#pragma omp simd
      for (std::size_t i = 0; i < elements; ++i) means[i] = tutti::divide(sums[i], count);
    }
  });
}

}  // namespace tutti::cpu
