// The arguments of the kernel that runs a batch of StridedCopy, and how a copy is cut into tiles.
#pragma once

#include <tutti/runtime/common/strided_copy.h>

namespace tutti::cuda {

inline constexpr int strided_copy_threads = 256;

/// Returns the side of the square tiles in which elements of `size` bytes are transposed.
constexpr int transpose_side(int size) { return size <= 4 ? 64 : 32; }

/// A normalized copy, cut into tiles. A thread block copies one tile at a time. The tiles of a
/// batch are numbered copy by copy, and in row-major order within a copy.
struct TiledCopy {
  StridedCopy copy{};
  std::int64_t first_tile = 0;
  std::int64_t tiles_per_row = 0;
  int tile_rows = 0;
  int tile_columns = 0;
  bool uses_shared_memory = false;  ///< If true, the tiles are squares of `transpose_side`.
};

struct StridedCopyArgs {
  const TiledCopy* copies = nullptr;  ///< In GPU memory.
  int count = 0;
  std::int64_t tiles = 0;  ///< Of all copies.
};

/// Returns the kernel's address for cudaLaunchKernel.
const void* strided_copy_kernel_address();

}  // namespace tutti::cuda
