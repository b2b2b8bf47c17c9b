// A row is copied in blocks, which stay in the L1 cache between the stages that they need: gather,
// widen to f32, narrow, and scatter or store. A transpose first copies a tile to the stack, and
// then passes the tile's rows through the same stages.
#include <tutti/runtime/cpu/convert.h>
#include <tutti/runtime/cpu/copy_elements.h>
#include <tutti/runtime/cpu/strided_copy.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace tutti::cpu {
namespace {

/// The size of a block, in the widest type that it passes through.
constexpr std::int64_t copy_block_bytes = 1024;

std::int64_t offset_in_cache_line(const std::byte* address) {
  return reinterpret_cast<std::intptr_t>(address) & (cache_line_bytes - 1);
}

std::byte* element_at(const StridedMatrix& matrix, std::int64_t row, std::int64_t column) {
  return matrix.data +
         (row * matrix.row_stride + column * matrix.column_stride) * size_of(matrix.type);
}

Rows rows_of(const StridedMatrix& matrix) {
  return {matrix.data, matrix.row_stride * size_of(matrix.type), false};
}

/// Prefetches the rows of a matrix, a constant distance ahead of their use. The processor's own
/// prefetcher starts again at each row and page.
class RowPrefetcher {
 public:
  RowPrefetcher(const StridedMatrix& matrix, std::int64_t rows, std::int64_t columns)
      : rows_(rows_of(matrix)),
        column_bytes_(matrix.column_stride * size_of(matrix.type)),
        width_(columns * column_bytes_),
        row_count_(column_bytes_ > 0 && column_bytes_ <= cache_line_bytes ? rows : 0) {
    advance_bytes(distance);
  }

  /// Must be called for each `count` elements that are used, in row-major order.
  void advance(std::int64_t count) { advance_bytes(count * column_bytes_); }

 private:
  static constexpr std::int64_t distance = 4096;

  void advance_bytes(std::int64_t bytes) {
    while (bytes > 0 && row_ < row_count_) {
      const std::int64_t step = std::min(bytes, width_ - offset_);
      prefetch_bytes(rows_[row_] + offset_, step);
      bytes -= step;
      offset_ += step;
      if (offset_ == width_) {
        offset_ = 0;
        ++row_;
      }
    }
  }

  Rows rows_;
  std::int64_t column_bytes_;
  std::int64_t width_;
  std::int64_t row_count_;  // 0 if there is no source, or its elements are not in adjacent lines.
  std::int64_t row_ = 0;
  std::int64_t offset_ = 0;
};

/// The stages that the blocks of one copy pass through.
class BlockCopier {
 public:
  /// Uses only the types, the column strides and the width of `copy`.
  BlockCopier(const StridedCopy& copy, InstructionSet set)
      : set_(set),
        from_size_(size_of(copy.from.type)),
        to_size_(size_of(copy.to.type)),
        from_stride_(copy.from.column_stride),
        to_stride_(copy.to.column_stride),
        is_non_temporal_(copy.is_non_temporal && to_stride_ == 1 &&
                         copy.columns * to_size_ >= min_non_temporal_bytes) {
    constexpr DataType f32 = DataType::f32;
    const bool casts = copy.from.type != copy.to.type;
    if (casts && copy.from.type != f32) widen_ = find_convert(copy.from.type, f32, set);
    if (casts && copy.to.type != f32) narrow_ = find_convert(f32, copy.to.type, set);
    block_elements_ = copy_block_bytes / (casts ? size_of(f32) : to_size_);
  }

  /// `from` may be null, for zeros.
  void copy_row(std::byte* to, const std::byte* from, std::int64_t columns,
                RowPrefetcher& prefetcher) {
    if (from == nullptr && to_stride_ == 1 && !is_non_temporal_) {
      std::memset(to, 0, columns * to_size_);
      return;
    }
    // The first block is shorter, so that no cache line of the target is split between two blocks.
    const std::int64_t skipped =
        is_non_temporal_ && columns > block_elements_ ? offset_in_cache_line(to) / to_size_ : 0;
    for (std::int64_t first = 0, end = block_elements_ - skipped; first < columns;
         first = end, end += block_elements_) {
      const std::int64_t count = std::min(end, columns) - first;
      prefetcher.advance(count);
      std::byte* target = to + first * to_stride_ * to_size_;
      if (from == nullptr)
        store(target, zeros.data(), count);
      else
        copy_block(target, from + first * from_stride_ * from_size_, count);
    }
  }

  /// Copies at most one block, with no prefetching.
  void copy_block(std::byte* to, const std::byte* from, std::int64_t count) {
    if (from_stride_ == 1 && widen_ == nullptr && narrow_ == nullptr)
      store(to, from, count);
    else
      gather_and_cast(to, from, count);
  }

 private:
  using Block = std::array<std::byte, copy_block_bytes>;
  alignas(cache_line_bytes) static constexpr Block zeros{};

  void gather_and_cast(std::byte* to, const std::byte* from, std::int64_t count) {
    const bool casts = widen_ != nullptr || narrow_ != nullptr;
    if (!casts && !is_non_temporal_)
      return copy_elements(to, to_stride_, from, from_stride_, count, to_size_);
    if (from_stride_ != 1) {
      copy_elements(gathered_.data(), 1, from, from_stride_, count, from_size_);
      from = gathered_.data();
    }
    if (widen_ != nullptr && narrow_ != nullptr) {
      widen_(widened_.data(), from, count);
      from = widened_.data();
    }
    if (casts) {
      const Convert last = narrow_ != nullptr ? narrow_ : widen_;
      if (to_stride_ == 1 && !is_non_temporal_) return last(to, from, count);
      last(converted_.data(), from, count);
      from = converted_.data();
    }
    store(to, from, count);
  }

  void store(std::byte* to, const std::byte* from, std::int64_t count) const {
    if (is_non_temporal_)
      copy_non_temporal(to, from, count * to_size_, set_);
    else if (to_stride_ == 1)
      std::memcpy(to, from, count * to_size_);
    else
      copy_elements(to, to_stride_, from, 1, count, to_size_);
  }

  alignas(cache_line_bytes) Block gathered_;
  alignas(cache_line_bytes) Block widened_;
  alignas(cache_line_bytes) Block converted_;
  InstructionSet set_;
  int from_size_;
  int to_size_;
  std::int64_t from_stride_;
  std::int64_t to_stride_;
  bool is_non_temporal_;
  std::int64_t block_elements_ = 0;
  Convert widen_ = nullptr;
  Convert narrow_ = nullptr;
};

void copy_by_rows(const StridedCopy& copy, InstructionSet set) {
  BlockCopier copier(copy, set);
  RowPrefetcher prefetcher(copy.from, copy.rows, copy.columns);
  const Rows to = rows_of(copy.to);
  const Rows from = rows_of(copy.from);
  for (std::int64_t row = 0; row < copy.rows; ++row)
    copier.copy_row(to[row], from[row], copy.columns, prefetcher);
}

void copy_by_tiles(const StridedCopy& copy, InstructionSet set) {
  // A tile reads and writes several consecutive cache lines at a time. Its rows are padded, so that
  // they map to different sets of the cache.
  constexpr std::int64_t tile_bytes = 32 << 10;
  constexpr std::int64_t max_tile_rows = 256;
  alignas(cache_line_bytes) std::array<std::byte, tile_bytes + max_tile_rows * cache_line_bytes>
      tile;
  const int from_size = size_of(copy.from.type);
  const int to_size = size_of(copy.to.type);
  // A row of a tile is at most one block.
  const std::int64_t tile_columns = std::clamp(512 / std::max(from_size, to_size), 64, 256);
  const std::int64_t tile_rows = std::min(tile_bytes / from_size / tile_columns, max_tile_rows);
  const Rows transposed{tile.data(), tile_columns * from_size + cache_line_bytes, false};

  StridedCopy from_tile = copy;
  from_tile.from.column_stride = 1;
  BlockCopier copier(from_tile, set);
  // The first tiles are narrower, so that the others start at a cache line of the target.
  const std::int64_t skipped = offset_in_cache_line(copy.to.data) / to_size;
  for (std::int64_t column = 0, end = tile_columns - skipped; column < copy.columns;
       column = end, end += tile_columns)
    for (std::int64_t row = 0; row < copy.rows; row += tile_rows) {
      const std::int64_t columns = std::min(end, copy.columns) - column;
      const std::int64_t rows = std::min(tile_rows, copy.rows - row);
      const Rows source{element_at(copy.from, row, column), copy.from.column_stride * from_size,
                        false};
      transpose_elements(transposed, source, columns, rows, from_size);
      const Rows target{element_at(copy.to, row, column), copy.to.row_stride * to_size, false};
      for (std::int64_t i = 0; i < rows; ++i) copier.copy_block(target[i], transposed[i], columns);
    }
}

/// Returns whether the copy's rows are plain bytes, and too few or too short to gain from
/// prefetching.
bool is_small_plain_copy(const StridedCopy& copy) {
  const std::int64_t width = copy.columns * size_of(copy.to.type);
  return copy.from.data != nullptr && copy.from.type == copy.to.type &&
         copy.from.column_stride == 1 && copy.to.column_stride == 1 &&
         (copy.rows * width <= copy_block_bytes ||
          (width < cache_line_bytes && copy.from.row_stride != copy.columns));
}

}  // namespace

void copy_strided(std::span<const StridedCopy> copies, InstructionSet set) {
  bool needs_fence = false;
  for (const StridedCopy& given : copies) {
    if (is_small_plain_copy(given)) {
      const std::int64_t width = given.columns * size_of(given.to.type);
      if (given.rows == 1)
        std::memcpy(given.to.data, given.from.data, width);
      else
        copy_rows(rows_of(given.to), rows_of(given.from), width, given.rows, set);
      continue;
    }
    needs_fence |= given.is_non_temporal;
    if (const StridedCopy copy = normalized(given); is_transpose(copy))
      copy_by_tiles(copy, set);
    else
      copy_by_rows(copy, set);
  }
  if (needs_fence) fence_non_temporal();
}

}  // namespace tutti::cpu
