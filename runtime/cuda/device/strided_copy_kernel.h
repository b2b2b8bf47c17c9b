// The kernel that runs a batch of StridedCopy. The blocks take the batch's tiles in turn, so each
// gets an equal share of the large copies and of the small ones. No block waits for another.
//
// `Block` supplies `thread_idx`, `block_dim`, `worker`, `workers` and `sync_threads`, as a
// BlockPolicy does.
#pragma once

#include <tutti/runtime/cuda/device/movers.h>
#include <tutti/runtime/cuda/device/strided_copy_args.h>

namespace tutti::cuda {

/// The shared memory of a block. It holds a square of any element size, with padded rows.
struct alignas(Vector) TransposeBuffer {
  std::array<std::byte, transpose_side(16) * (transpose_side(16) + 1) * 16> bytes;
};

/// The number of loads that a thread issues before it uses the first result.
inline constexpr int tile_loads = 4;

/// One side of a tile. The pitches are in bytes.
struct TileSide {
  std::byte* data;
  std::int64_t row_pitch;
  std::int64_t column_pitch;

  TUTTI_DEVICE std::byte* address(std::int64_t row, std::int64_t column) const {
    return data + row * row_pitch + column * column_pitch;
  }
};

struct CopyTile {
  TileSide from;  ///< For zeros, the address is null and the pitches are 0.
  TileSide to;
  int rows;
  int columns;
};

/// Copies a tile whose columns are the mover's units. Consecutive threads take consecutive columns.
template <class Mover, class Block>
TUTTI_DEVICE void copy_units(const CopyTile& tile, Mover mover, Block& block) {
  if (tile.columns == 0) return;
  // Number the units as if the width were a power of two, so that the loop needs no division.
  int shift = 0;
  while (1 << shift < tile.columns) ++shift;
  const int mask = (1 << shift) - 1;
  const int end = tile.rows << shift;
  TUTTI_NO_UNROLL
  for (int first = block.thread_idx(); first < end; first += tile_loads * block.block_dim()) {
    std::array<typename Mover::Unit, tile_loads> units{};
    TUTTI_UNROLL
    for (int i = 0; i < tile_loads; ++i)
      if (const int index = first + i * block.block_dim();
          index < end && (index & mask) < tile.columns && tile.from.data != nullptr)
        units[i] = mover.load(tile.from.address(index >> shift, index & mask));
    TUTTI_UNROLL
    for (int i = 0; i < tile_loads; ++i)
      if (const int index = first + i * block.block_dim();
          index < end && (index & mask) < tile.columns)
        mover.store(tile.to.address(index >> shift, index & mask), units[i]);
  }
}

/// Returns whether each row can be accessed in aligned packs of `lanes` elements, from `column` on.
TUTTI_DEVICE bool has_aligned_packs(const TileSide& side, int rows, int column, int size,
                                    int lanes) {
  const unsigned pitch_bits = rows > 1 ? static_cast<unsigned>(side.row_pitch) : 0;
  return side.column_pitch == size &&
         ((low_bits(side.address(0, column)) | pitch_bits) & (lanes * size - 1)) == 0;
}

/// Returns `columns` columns of a tile from `first` on, each of which is `lanes` elements.
TUTTI_DEVICE CopyTile columns_of(const CopyTile& tile, int first, int columns, int lanes = 1) {
  return {{tile.from.address(0, first), tile.from.row_pitch, tile.from.column_pitch * lanes},
          {tile.to.address(0, first), tile.to.row_pitch, tile.to.column_pitch * lanes},
          tile.rows,
          columns};
}

/// Copies the aligned columns in packs, and those before and after them element by element.
template <class Block>
TUTTI_DEVICE void copy_tile(const CopyTile& tile, DataType from, DataType to, Block& block) {
  const int from_size = size_of(from);
  const int to_size = size_of(to);
  const int lanes = pack_lanes(from, to);
  const int head = static_cast<int>(-low_bits(tile.to.data) & (lanes * to_size - 1)) / to_size;
  const bool has_packs = head + lanes <= tile.columns &&
                         has_aligned_packs(tile.to, tile.rows, head, to_size, lanes) &&
                         (tile.from.data == nullptr ||
                          has_aligned_packs(tile.from, tile.rows, head, from_size, lanes));
  const int packs = has_packs ? (tile.columns - head) / lanes : 0;
  const int first_packed = has_packs ? head : 0;
  const int end_packed = first_packed + packs * lanes;

  const CopyTile packed = columns_of(tile, first_packed, packs, lanes);
  with_pack_mover(from, to, [&](auto mover) { copy_units(packed, mover, block); });
  TUTTI_NO_UNROLL
  for (int edge = 0; edge < 2; ++edge) {
    const CopyTile rest = columns_of(tile, edge == 0 ? 0 : end_packed,
                                     edge == 0 ? first_packed : tile.columns - end_packed);
    with_element_mover(from, to, [&](auto mover) { copy_units(rest, mover, block); });
  }
}

/// Reads a square by columns and writes it by rows, so that both are coalesced.
template <class Mover, class Block>
TUTTI_DEVICE void transpose_tile(const CopyTile& tile, Mover mover, TransposeBuffer& buffer,
                                 Block& block) {
  using Unit = typename Mover::Unit;
  constexpr int side = transpose_side(sizeof(Unit));
  // With this padding, the elements of a column are in different banks.
  constexpr int pitch = side + (sizeof(Unit) < 4 ? 4 / sizeof(Unit) : 1);
  static_assert(side * pitch * sizeof(Unit) <= sizeof(TransposeBuffer));
  auto* square = reinterpret_cast<Unit*>(buffer.bytes.data());

  const int end = tile.columns * side;
  TUTTI_NO_UNROLL
  for (int first = block.thread_idx(); first < end; first += tile_loads * block.block_dim()) {
    std::array<Unit, tile_loads> values{};
    TUTTI_UNROLL
    for (int i = 0; i < tile_loads; ++i)
      if (const int index = first + i * block.block_dim(); index < end && index % side < tile.rows)
        values[i] = mover.load(tile.from.address(index % side, index / side));
    TUTTI_UNROLL
    for (int i = 0; i < tile_loads; ++i)
      if (const int index = first + i * block.block_dim(); index < end)
        square[index % side * pitch + index / side] = values[i];
  }
  block.sync_threads();
  TUTTI_NO_UNROLL
  for (int index = block.thread_idx(); index < tile.rows * side; index += block.block_dim())
    if (index % side < tile.columns)
      mover.store(tile.to.address(index / side, index % side),
                  square[index / side * pitch + index % side]);
  block.sync_threads();  // The next tile overwrites the square.
}

/// Returns the index of the copy that has tile `number`, which must be `first` or a later one.
TUTTI_DEVICE int find_copy(const StridedCopyArgs& args, int first, std::int64_t number) {
  for (int end = args.count; end - first > 1;) {
    const int middle = (first + end) / 2;
    if (args.copies[middle].first_tile <= number)
      first = middle;
    else
      end = middle;
  }
  return first;
}

TUTTI_DEVICE TileSide tile_side(const StridedMatrix& matrix, std::int64_t row,
                                std::int64_t column) {
  const int size = size_of(matrix.type);
  const TileSide whole{matrix.data, matrix.row_stride * size, matrix.column_stride * size};
  return {whole.address(row, column), whole.row_pitch, whole.column_pitch};
}

TUTTI_DEVICE CopyTile find_tile(const TiledCopy& tiled, std::int64_t number) {
  const StridedCopy& copy = tiled.copy;
  const std::int64_t index = number - tiled.first_tile;
  const std::int64_t row = index / tiled.tiles_per_row * tiled.tile_rows;
  const std::int64_t column = index % tiled.tiles_per_row * tiled.tile_columns;
  return {tile_side(copy.from, row, column), tile_side(copy.to, row, column),
          static_cast<int>(std::min<std::int64_t>(tiled.tile_rows, copy.rows - row)),
          static_cast<int>(std::min<std::int64_t>(tiled.tile_columns, copy.columns - column))};
}

template <class Block>
TUTTI_DEVICE void run_strided_copies(const StridedCopyArgs& args, TransposeBuffer& buffer,
                                     Block& block) {
  int index = 0;
  for (std::int64_t number = block.worker(); number < args.tiles; number += block.workers()) {
    index = find_copy(args, index, number);
    const TiledCopy& tiled = args.copies[index];
    const CopyTile tile = find_tile(tiled, number);
    if (tiled.uses_shared_memory)
      with_element_mover(tiled.copy.from.type, tiled.copy.to.type,
                         [&](auto mover) { transpose_tile(tile, mover, buffer, block); });
    else
      copy_tile(tile, tiled.copy.from.type, tiled.copy.to.type, block);
  }
}

}  // namespace tutti::cuda
