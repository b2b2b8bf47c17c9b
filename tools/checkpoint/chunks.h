// Converts between layouts and chunks. PyTorch's checkpoints record no mesh and no placements, but
// a list of the boxes of each tensor that were saved.
#pragma once

#include <tutti/tools/checkpoint/checkpoint.h>

namespace tutti::checkpoint {

struct StoredChunk {
  Sizes start{};  ///< In the whole tensor.
  Sizes shape{};
  int rank = 0;  ///< The rank that saves it.
  int file = 0;
  std::int64_t offset = 0;
  Sizes strides{};  ///< In elements. An empty list means row-major order.
};

struct ChunkedTensor {
  std::string name{};
  ElementType type{};
  Sizes shape{};
  std::vector<StoredChunk> chunks{};
};

/// Cuts the tensor into a grid at the edges of its chunks, and makes that grid the mesh. A box of
/// the grid gets the rank of its chunk. If a rank would have several, the boxes are numbered from 0
/// instead. Throws a UsageError that names `path` unless the chunks cover the tensor exactly once.
StoredTensor from_chunks(const ChunkedTensor& tensor, const std::string& path,
                         LayoutCache& layouts);

/// Returns the boxes that the ranks hold, with only the lowest rank of each set of replicas. An
/// empty tensor has one chunk. The files and offsets are not set.
std::vector<StoredChunk> chunks_of(const Layout& layout);

}  // namespace tutti::checkpoint
