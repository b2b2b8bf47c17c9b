#include <tutti/dsl/limits.h>
#include <tutti/tools/checkpoint/chunks.h>
#include <tutti/tools/checkpoint/messages.h>

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

namespace tutti::checkpoint {
namespace {

/// Calls `visit` with each combination of indices, in row-major order.
void for_each_index(const std::vector<Interval>& ranges,
                    const std::function<void(const Sizes&)>& visit) {
  Sizes index;
  for (const Interval range : ranges) {
    if (range.size() == 0) return;
    index.push_back(range.start);
  }
  for (;;) {
    visit(index);
    int dim = length(index) - 1;
    for (; dim >= 0 && ++index[dim] == ranges[dim].stop; --dim) index[dim] = ranges[dim].start;
    if (dim < 0) return;
  }
}

class ChunkGrid {
 public:
  ChunkGrid(const ChunkedTensor& tensor, const std::string& path) : tensor_(tensor), path_(path) {
    for (const StoredChunk& chunk : tensor.chunks) require_inside(chunk);
    std::int64_t boxes = 1;
    for (int dim = 0; dim < length(tensor.shape); ++dim) {
      std::set<std::int64_t> edges{0, tensor.shape[dim]};
      for (const StoredChunk& chunk : tensor.chunks)
        if (count_elements(chunk.shape) > 0)
          edges.insert({chunk.start[dim], chunk.start[dim] + chunk.shape[dim]});
      edges_.emplace_back(edges.begin(), edges.end());
      counts_.push_back(length(edges) - 1);
      if (boxes *= counts_.back(); boxes > limits::ranks)
        reject(fmt::format("is cut into more than {} boxes", limits::ranks));
    }
    owners_.resize(boxes);
    for (const StoredChunk& chunk : tensor.chunks)
      if (count_elements(chunk.shape) > 0) claim_boxes(chunk);
  }

  StoredTensor to_stored_tensor(LayoutCache& layouts) const {
    std::vector<StoredShard> shards;
    std::vector<Sizes> strides;
    std::vector<int> ranks;
    std::vector<Interval> all_boxes;
    for (const std::int64_t count : counts_) all_boxes.push_back({0, count});
    for_each_index(all_boxes, [&](const Sizes& box) {
      const StoredChunk* chunk = owners_[shards.size()];
      if (chunk == nullptr)
        reject(fmt::format("has no chunk with the element [{}]", fmt::join(start_of(box), ", ")),
               "a file may be missing");
      shards.push_back(locate_box(box, *chunk, strides));
      ranks.push_back(chunk->rank);
    });
    if (const std::set<int> distinct(ranks.begin(), ranks.end());
        distinct.size() < ranks.size() || *distinct.rbegin() >= limits::ranks)
      ranks.clear();

    std::vector<int> mesh_shape;
    std::vector<Placement> placements;
    for (int dim = 0; dim < length(counts_); ++dim) {
      if (counts_[dim] == 1) continue;
      Sizes sizes;
      for (int i = 0; i < counts_[dim]; ++i) sizes.push_back(edges_[dim][i + 1] - edges_[dim][i]);
      mesh_shape.push_back(length(sizes));
      placements.emplace_back(Shard{.dim = dim, .sizes = sizes});
    }
    if (mesh_shape.empty()) {
      mesh_shape.push_back(1);
      placements.emplace_back(Replicate{});
    }
    return {
        tensor_.name, tensor_.type,
        layouts.get(tensor_.name, tensor_.type, tensor_.shape, Mesh(mesh_shape, ranks), placements),
        std::move(shards), std::move(strides)};
  }

 private:
  void require_inside(const StoredChunk& chunk) const {
    const Sizes& shape = tensor_.shape;
    bool is_inside = chunk.start.size() == shape.size() && chunk.shape.size() == shape.size();
    for (int dim = 0; is_inside && dim < length(shape); ++dim)
      is_inside = chunk.start[dim] >= 0 && chunk.shape[dim] >= 0 &&
                  (chunk.shape[dim] == 0 || chunk.shape[dim] <= shape[dim] - chunk.start[dim]);
    if (!is_inside)
      reject(fmt::format("is {}, but has a chunk of {} at [{}]", format_sizes(shape),
                         format_sizes(chunk.shape), fmt::join(chunk.start, ", ")));
  }

  void claim_boxes(const StoredChunk& chunk) {
    std::vector<Interval> boxes;
    for (int dim = 0; dim < length(edges_); ++dim) {
      const auto box_at = [&](std::int64_t edge) {
        return std::ranges::lower_bound(edges_[dim], edge) - edges_[dim].begin();
      };
      boxes.push_back({box_at(chunk.start[dim]), box_at(chunk.start[dim] + chunk.shape[dim])});
    }
    const Sizes strides = row_major_strides(counts_);
    for_each_index(boxes, [&](const Sizes& box) {
      const std::int64_t position =
          std::inner_product(box.begin(), box.end(), strides.begin(), std::int64_t{0});
      if (std::exchange(owners_[position], &chunk) != nullptr)
        reject(fmt::format("has two chunks with the element [{}]", fmt::join(start_of(box), ", ")));
    });
  }

  Sizes start_of(const Sizes& box) const {
    Sizes start;
    for (int dim = 0; dim < length(box); ++dim) start.push_back(edges_[dim][box[dim]]);
    return start;
  }

  /// Appends to `all_strides` if the box is not stored in row-major order.
  StoredShard locate_box(const Sizes& box, const StoredChunk& chunk,
                         std::vector<Sizes>& all_strides) const {
    const Sizes strides = chunk.strides.empty() ? row_major_strides(chunk.shape) : chunk.strides;
    std::int64_t skipped = 0;
    Sizes shape;
    for (int dim = 0; dim < length(box); ++dim) {
      skipped += (edges_[dim][box[dim]] - chunk.start[dim]) * strides[dim];
      shape.push_back(edges_[dim][box[dim] + 1] - edges_[dim][box[dim]]);
    }
    StoredShard shard{chunk.offset + bytes_of(skipped, tensor_.type.bits), chunk.file};
    if (strides != row_major_strides(shape)) {
      shard.strides = length(all_strides);
      all_strides.push_back(strides);
    }
    return shard;
  }

  [[noreturn]] void reject(const std::string& problem, std::string help = {}) const {
    fail(path_, fmt::format("tensor '{}' {}", tensor_.name, problem), std::move(help));
  }

  const ChunkedTensor& tensor_;
  const std::string& path_;
  std::vector<Sizes> edges_;                // For each dimension, from 0 to its size.
  Sizes counts_;                            // The boxes along each dimension.
  std::vector<const StoredChunk*> owners_;  // For each box, in row-major order.
};

}  // namespace

StoredTensor from_chunks(const ChunkedTensor& tensor, const std::string& path,
                         LayoutCache& layouts) {
  // This also validates the shape.
  const Layout whole = layouts.get_whole(tensor.name, tensor.type, tensor.shape);
  if (whole.elements() == 0) return {tensor.name, tensor.type, whole, {StoredShard{}}};
  return ChunkGrid(tensor, path).to_stored_tensor(layouts);
}

std::vector<StoredChunk> chunks_of(const Layout& layout) {
  const int dims = length(layout.shape());
  std::vector<int> ranks = layout.mesh().ranks();
  std::ranges::sort(ranks);
  if (layout.elements() == 0) return {{Sizes(dims), layout.shape(), ranks[0]}};

  std::vector<StoredChunk> chunks;
  std::set<Sizes> starts;
  for (const int rank : ranks) {
    std::vector<Interval> range_numbers;
    for (int dim = 0; dim < dims; ++dim)
      range_numbers.push_back({0, std::ssize(layout.ranges(rank, dim))});
    for_each_index(range_numbers, [&](const Sizes& numbers) {
      StoredChunk chunk{.rank = rank};
      for (int dim = 0; dim < dims; ++dim) {
        const Interval range = layout.ranges(rank, dim)[numbers[dim]];
        chunk.start.push_back(range.start);
        chunk.shape.push_back(range.size());
      }
      if (starts.insert(chunk.start).second) chunks.push_back(std::move(chunk));
      if (length(chunks) > limits::ranks)
        throw UsageError(
            fmt::format("{} has more than {} chunks", to_string(layout), limits::ranks));
    });
  }
  return chunks;
}

}  // namespace tutti::checkpoint
