#include <tutti/runtime/common/iteration.h>
#include <tutti/runtime/cuda/strided_copier.h>

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace tutti::cuda {
namespace {

constexpr int table_segments = 4;
constexpr std::size_t max_table_bytes = max_strided_copies * sizeof(TiledCopy);

TiledCopy cut_into_tiles(const StridedCopy& copy, std::int64_t first_tile) {
  // A narrower transpose would leave most of each square empty.
  constexpr std::int64_t min_transposed = 8;
  constexpr std::int64_t tile_bytes = 32 << 10;
  TiledCopy tiled{.copy = copy, .first_tile = first_tile};
  tiled.uses_shared_memory =
      is_transpose(copy) && std::min(copy.rows, copy.columns) >= min_transposed;
  if (tiled.uses_shared_memory) {
    tiled.tile_rows = tiled.tile_columns = transpose_side(size_of(copy.from.type));
  } else {
    const std::int64_t elements =
        tile_bytes / std::max(size_of(copy.from.type), size_of(copy.to.type));
    tiled.tile_columns =
        static_cast<int>(std::bit_ceil<std::uint64_t>(std::min(copy.columns, elements)));
    tiled.tile_rows = static_cast<int>(elements / tiled.tile_columns);
  }
  tiled.tiles_per_row = ceil_div(copy.columns, tiled.tile_columns);
  return tiled;
}

}  // namespace

StridedCopier::StridedCopier(const LocalRank& local)
    : local_(local),
      max_blocks_(
          local.gpu.max_resident_blocks(strided_copy_kernel_address(), strided_copy_threads)),
      ring_(allocate_mapped(table_segments * max_table_bytes)),
      table_(local.gpu.allocate(max_table_bytes)) {
  for (int segment = 0; segment < table_segments; ++segment) uploaded_.emplace_back(local.gpu);
}

std::span<TiledCopy> StridedCopier::reserve(int count) {
  if (used_entries_ + count > max_strided_copies) {
    const int next = (segment_ + 1) % table_segments;
    local_.wait([&] { return uploaded_[next].query(); });
    segment_ = next;
    used_entries_ = 0;
  }
  auto* entries = reinterpret_cast<TiledCopy*>(ring_.get() + segment_ * max_table_bytes);
  return {entries + std::exchange(used_entries_, used_entries_ + count),
          static_cast<std::size_t>(count)};
}

void StridedCopier::launch(std::span<const StridedCopy> copies, cudaStream_t stream) {
  if (copies.empty()) return;
  if (copies.size() > max_strided_copies)
    throw InternalError(fmt::format("a batch has {} strided copies, but the limit is {}",
                                    copies.size(), max_strided_copies));
  StridedCopyArgs args{reinterpret_cast<const TiledCopy*>(table_.get()), length(copies)};
  const std::span<TiledCopy> table = reserve(args.count);
  for (int index = 0; index < args.count; ++index) {
    const TiledCopy tiled = cut_into_tiles(normalized(copies[index]), args.tiles);
    args.tiles += tiled.tiles_per_row * ceil_div(tiled.copy.rows, tiled.tile_rows);
    table[index] = tiled;
  }
  local_.gpu.copy_async(table_.get(), table.data(), table.size_bytes(), stream);
  uploaded_[segment_].record(stream);
  const auto blocks = static_cast<int>(std::min<std::int64_t>(args.tiles, max_blocks_));
  local_.gpu.launch(strided_copy_kernel_address(),
                    {.blocks_x = blocks, .threads = strided_copy_threads}, &args, stream);
}

}  // namespace tutti::cuda
