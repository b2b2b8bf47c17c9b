// A checkpoint in any format: its tensors, their layouts, and where in the files each shard is.
#pragma once

#include <tutti/dsl/error.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/tensor/layout.h>
#include <tutti/tools/checkpoint/safetensors.h>

#include <functional>
#include <map>

namespace tutti::checkpoint {

/// Receives the bytes written so far and their total. It is also called during other long work,
/// with a total of 0 until that is known. It may throw, which cancels the conversion.
using ProgressCallback = std::function<void(std::int64_t done, std::int64_t total)>;

/// Where one rank's local tensor is.
struct StoredShard {
  std::int64_t offset = 0;  ///< Of its first element.
  int file = none;
  int strides = none;  ///< Indexes StoredTensor::strides. `none` means row-major order.
};

struct StoredTensor {
  std::string name;
  ElementType type;
  Layout layout;
  std::vector<StoredShard> shards{};  ///< In the order of the mesh's ranks.
  std::vector<Sizes> strides{};       ///< In elements.

  const StoredShard& shard(int rank) const { return shards[layout.mesh().position(rank)]; }
  std::int64_t bytes() const { return bytes_of(layout.elements(), type.bits); }
};

/// An indexed set without its tensors, which is enough to write the same files again.
struct OriginalSet {
  std::string index_name{};
  std::string index_text{};
  std::map<std::string, std::optional<Metadata>> metadata{};  ///< By file name.
};

struct Checkpoint {
  std::vector<StoredTensor> tensors{};  ///< Sorted by name.
  std::optional<Metadata> metadata{};   ///< The user's, from all files.
  std::optional<OriginalSet> original_set{};
  std::vector<Diagnostic> warnings{};

  void warn(const std::string& path, std::string message, std::string help = {});
};

/// Lets equal layouts share their memory. A model has many tensors and few layouts.
class LayoutCache {
 public:
  /// Throws a UsageError that names the tensor if the layout is invalid or has a Partial placement,
  /// or if it cuts elements of fewer than 8 bits inside a byte.
  Layout get(const std::string& name, const ElementType& type, const Sizes& shape, const Mesh& mesh,
             const std::vector<Placement>& placements);

  /// Returns the layout of a tensor that is stored whole, which counts as being on rank 0.
  Layout get_whole(const std::string& name, const ElementType& type, const Sizes& shape) {
    return get(name, type, shape, Mesh({1}), {Replicate{}});
  }

 private:
  std::map<std::string, Layout> layouts_;
};

Sizes row_major_strides(const Sizes& shape);

}  // namespace tutti::checkpoint
