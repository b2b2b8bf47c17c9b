#include <tutti/runtime/cpu/copy_rows.h>

#include <algorithm>
#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace tutti::cpu {
namespace {

/// If `Width` is a compile-time constant, each row's memcpy compiles to one load and one store.
template <class Width>
void memcpy_rows(Rows to, Rows from, std::int64_t rows, Width width) {
  for (std::int64_t row = 0; row < rows; ++row) std::memcpy(to[row], from[row], width);
}

/// If `width` is one of `widths`, copies the rows with a loop that is compiled for that width, and
/// returns true. Otherwise copies nothing and returns false.
template <std::int64_t... widths>
bool copy_narrow_rows(Rows to, Rows from, std::int64_t rows, std::int64_t width) {
  return ((width == widths &&
           (memcpy_rows(to, from, rows, std::integral_constant<std::int64_t, widths>()), true)) ||
          ...);
}

#ifdef __x86_64__

// These copy whole cache lines with non-temporal stores. Wider stores are faster.

void stream_lines_sse2(std::byte* to, const std::byte* from, std::int64_t bytes) {
  for (std::int64_t offset = 0; offset < bytes; offset += sizeof(__m128i))
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + offset),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + offset)));
}

[[gnu::target("avx2")]] void stream_lines_avx2(std::byte* to, const std::byte* from,
                                               std::int64_t bytes) {
  for (std::int64_t offset = 0; offset < bytes; offset += sizeof(__m256i))
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to + offset),
                        _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from + offset)));
}

[[gnu::target("avx512f")]] void stream_lines_avx512(std::byte* to, const std::byte* from,
                                                    std::int64_t bytes) {
  for (std::int64_t offset = 0; offset < bytes; offset += sizeof(__m512i))
    _mm512_stream_si512(reinterpret_cast<__m512i*>(to + offset), _mm512_loadu_si512(from + offset));
}

#endif

}  // namespace

void copy_rows(Rows to, Rows from, std::int64_t width, std::int64_t rows, InstructionSet set) {
  if (rows > 1 && copy_narrow_rows<1, 2, 4, 8, 16, 32>(to, from, rows, width)) return;
  if (!to.is_non_temporal || width < min_non_temporal_bytes)
    return memcpy_rows(to, from, rows, width);
  for (std::int64_t row = 0; row < rows; ++row) copy_non_temporal(to[row], from[row], width, set);
}

void copy_non_temporal(std::byte* to, const std::byte* from, std::int64_t bytes,
                       [[maybe_unused]] InstructionSet set) {
#ifdef __x86_64__
  const std::int64_t head = std::min(bytes_to_cache_line(to), bytes);
  const std::int64_t tail = (bytes - head) % cache_line_bytes;
  if (head > 0) std::memcpy(to, from, head);
  if (set == InstructionSet::avx512)
    stream_lines_avx512(to + head, from + head, bytes - head - tail);
  else if (set == InstructionSet::avx2)
    stream_lines_avx2(to + head, from + head, bytes - head - tail);
  else
    stream_lines_sse2(to + head, from + head, bytes - head - tail);
  if (tail > 0) std::memcpy(to + bytes - tail, from + bytes - tail, tail);
#else
  std::memcpy(to, from, bytes);
#endif
}

void fence_non_temporal() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

}  // namespace tutti::cpu
