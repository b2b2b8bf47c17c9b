#include <tutti/tools/checkpoint/messages.h>
#include <tutti/tools/checkpoint/strided_runs.h>
#include <tutti/tools/checkpoint/tensor_copier.h>

#include <fmt/core.h>

#include <cstring>
#include <future>
#include <numeric>
#include <thread>

namespace tutti::checkpoint {

struct IndexBox {
  Sizes start;
  Sizes shape;

  std::int64_t elements() const {
    return std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{});
  }
};

namespace {

// A small window stays in the processor's cache. It grows with the number of shards that share it,
// so that each system call still moves many bytes.
constexpr std::int64_t window_bytes_per_shard = 256 << 10;
constexpr std::int64_t max_window_bytes = 16 << 20;

constexpr unsigned max_copy_threads = 4;
constexpr std::int64_t min_bytes_per_thread = 512 << 10;

std::int64_t offset_of(const Sizes& index, const Sizes& strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), std::int64_t{0});
}

/// Returns the part of `window` that `rank` holds, in the indices of its local tensor.
IndexBox local_part(const Layout& layout, int rank, const IndexBox& window) {
  const int dims = length(window.shape);
  IndexBox part{Sizes(dims), Sizes(dims)};
  for (int dim = 0; dim < dims; ++dim) {
    const std::int64_t start = window.start[dim];
    const std::int64_t stop = start + window.shape[dim];
    for (const Interval range : layout.ranges(rank, dim)) {
      part.start[dim] += std::clamp(start, range.start, range.stop) - range.start;
      part.shape[dim] += std::clamp(range.stop, start, stop) - std::clamp(range.start, start, stop);
    }
  }
  return part;
}

/// Returns the strides of a dense array whose dimensions are in the same order as in `strides`.
Sizes packed_strides(const Sizes& shape, const Sizes& strides) {
  std::vector<int> dims(shape.size());
  std::iota(dims.begin(), dims.end(), 0);
  std::ranges::sort(dims, {}, [&](int dim) { return std::pair(strides[dim], -dim); });
  Sizes packed(shape.size());
  for (std::int64_t stride = 1; const int dim : dims)
    packed[dim] = std::exchange(stride, stride * shape[dim]);
  return packed;
}

Sizes strides_in_file(const StoredTensor& tensor, int rank) {
  const int strides = tensor.shard(rank).strides;
  return strides == none ? row_major_strides(tensor.layout.local_shape(rank))
                         : tensor.strides[strides];
}

/// Returns how many separate reads or writes a window may need.
std::int64_t shards_in_a_window(const StoredTensor& tensor) {
  // A transposed shard needs a read for each of its columns.
  if (!tensor.strides.empty()) return max_window_bytes / window_bytes_per_shard;
  std::int64_t shards = 1;
  for (int mesh_dim = 0; mesh_dim < length(tensor.layout.placements()); ++mesh_dim)
    if (const auto* shard = std::get_if<Shard>(&tensor.layout.placements()[mesh_dim]);
        shard != nullptr && shard->dim > 0)
      shards *= tensor.layout.mesh().shape()[mesh_dim];
  return shards;
}

/// Calls `visit` with each window of a tensor that is not empty.
void for_each_window(const Sizes& shape, int bits, std::int64_t window_bytes,
                     const std::function<void(const IndexBox&)>& visit) {
  IndexBox window{Sizes(shape.size()), shape};
  if (shape.empty()) return visit(window);
  // A window has one index of each dimension before `cut`, and all indices of those after it.
  const Sizes strides = row_major_strides(shape);
  int cut = 0;
  while (strides[cut] * bits > window_bytes * 8 && strides[cut] * bits % 8 == 0)
    window.shape[cut++] = 1;
  std::int64_t step = std::max<std::int64_t>(window_bytes * 8 / (strides[cut] * bits), 1);
  if (strides[cut] * bits % 8 != 0) step = (step + 3) / 4 * 4;  // Any 4 elements are whole bytes.

  for (int dim = 0; dim >= 0;) {
    for (std::int64_t start = 0; start < shape[cut]; start += step) {
      window.start[cut] = start;
      window.shape[cut] = std::min(step, shape[cut] - start);
      visit(window);
    }
    for (dim = cut - 1; dim >= 0 && ++window.start[dim] == shape[dim]; --dim) window.start[dim] = 0;
  }
}

std::span<char> grow_to(std::vector<char>& buffer, std::int64_t bytes) {
  if (std::ssize(buffer) < bytes) {
    buffer = {};
    buffer.resize(bytes);
  }
  return std::span(buffer).first(bytes);
}

}  // namespace

/// One thread's part in the copy of a tensor.
class TensorCopier::Job {
 public:
  Job(TensorCopier& copier, Buffers& buffers, const TransferTables& tables,
      const StoredTensor& source, const StoredTensor& target)
      : copier_(copier),
        buffers_(buffers),
        tables_(tables),
        source_(source),
        target_(target),
        bits_(source.type.bits) {}

  /// Copies the windows whose numbers `claim` returns, in ascending order.
  void run(const TransferPattern& pattern, const std::function<std::int64_t()>& claim) {
    std::map<int, std::vector<const TransferCell*>> cells_by_holders;
    for (const TransferCell& cell : pattern.cells)
      cells_by_holders[tables_.routes[cell.route].holders].push_back(&cell);
    const std::int64_t shards = std::max(shards_in_a_window(source_), shards_in_a_window(target_));
    const std::int64_t window_bytes = std::min(shards * window_bytes_per_shard, max_window_bytes);

    std::int64_t number = 0;
    std::int64_t claimed = claim();
    for_each_window(source_.layout.shape(), bits_, window_bytes, [&](const IndexBox& window) {
      if (number++ != claimed) return;
      window_ = window;
      free_space_ = grow_to(buffers_.target, bytes_of(window.elements(), bits_));
      for (const auto& [holders, cells] : cells_by_holders)
        copy_source_shard(tables_.rank_sets[holders], cells);
      for (const auto& [ranks, part] : target_parts_)
        if (!part.bytes.empty()) write_part(tables_.rank_sets[ranks], part.box, part.bytes.data());
      target_parts_.clear();
      claimed = claim();
    });
  }

 private:
  /// The part of the window that one shard holds, in memory.
  struct BufferedPart {
    IndexBox box;
    Sizes strides{};
    std::span<char> bytes{};

    char* address_of(const Sizes& local_index, int bits) const {
      return &bytes[bytes_of(offset_of(local_index, strides) - offset_of(box.start, strides),
                             bits)];
    }
  };

  void copy_source_shard(const std::vector<int>& holders,
                         const std::vector<const TransferCell*>& cells) {
    const IndexBox box = local_part(source_.layout, holders[0], window_);
    if (box.elements() == 0) return;
    const BufferedPart part = read_part(holders[0], box, buffers_.source);
    if (copier_.compares_replicas_)
      for (const int replica : std::span(holders).subspan(1))
        require_equal_replica(part, holders[0], replica);

    IndexBox clipped = box;
    for (const TransferCell* cell : cells) {
      bool is_empty = false;
      for (int dim = 0; dim < length(box.shape) && !is_empty; ++dim) {
        clipped.start[dim] = std::max(cell->start[dim], box.start[dim]);
        clipped.shape[dim] =
            std::min(cell->start[dim] + cell->shape[dim], box.start[dim] + box.shape[dim]) -
            clipped.start[dim];
        is_empty = clipped.shape[dim] <= 0;
      }
      if (is_empty) continue;
      for (const CellTarget& target : cell->targets) copy_cell(part, clipped, *cell, target);
    }
  }

  /// Copies `clipped`, which is the part of the cell that is in the window.
  void copy_cell(const BufferedPart& source, const IndexBox& clipped, const TransferCell& cell,
                 const CellTarget& target) {
    const std::vector<int>& ranks = tables_.rank_sets[target.ranks];
    const auto [entry, is_new] = target_parts_.try_emplace(target.ranks);
    BufferedPart& part = entry->second;
    if (is_new) {
      part.box = local_part(target_.layout, ranks[0], window_);
      part.strides = row_major_strides(part.box.shape);
    }
    const StridedRuns runs(clipped.shape, source.strides, part.strides, bits_);
    const char* from = source.address_of(clipped.start, bits_);
    if (runs.is_one_run() && clipped.shape == part.box.shape)
      return write_part(ranks, part.box, from);

    if (is_new) {
      part.bytes = free_space_.first(bytes_of(part.box.elements(), bits_));
      free_space_ = free_space_.subspan(part.bytes.size());
    }
    Sizes start = target.start;
    for (int dim = 0; dim < length(start); ++dim)
      start[dim] += clipped.start[dim] - cell.start[dim];
    char* to = part.address_of(start, bits_);
    const std::int64_t run_bytes = runs.run_bytes();
    runs.for_each([=](std::int64_t from_offset, std::int64_t to_offset) {
      std::memcpy(to + to_offset, from + from_offset, run_bytes);
    });
  }

  BufferedPart read_part(int rank, const IndexBox& box, std::vector<char>& buffer) {
    const Sizes file_strides = strides_in_file(source_, rank);
    BufferedPart part{box, packed_strides(box.shape, file_strides),
                      grow_to(buffer, bytes_of(box.elements(), bits_))};
    const StoredShard& shard = source_.shard(rank);
    const std::int64_t start = shard.offset + bytes_of(offset_of(box.start, file_strides), bits_);
    const StridedRuns runs(box.shape, file_strides, part.strides, bits_);
    runs.for_each([&](std::int64_t from, std::int64_t to) {
      copier_.input_.read(shard.file, start + from, part.bytes.subspan(to, runs.run_bytes()));
    });
    return part;
  }

  void require_equal_replica(const BufferedPart& part, int rank, int replica) {
    const std::span<char> other = read_part(replica, part.box, buffers_.replica).bytes;
    if (std::memcmp(other.data(), part.bytes.data(), other.size()) == 0) return;
    const FilePool& files = copier_.input_;
    fail(files.shown_path(source_.shard(replica).file),
         fmt::format("'{}' differs from its replica in {}, although it is {}", source_.name,
                     files.shown_path(source_.shard(rank).file), to_string(source_.layout)),
         "check the tensor's placements; --assume-equal-replicas takes the lowest rank's");
  }

  /// A target shard is always stored in row-major order.
  void write_part(const std::vector<int>& ranks, const IndexBox& box, const char* data) {
    const Sizes strides = row_major_strides(target_.layout.local_shape(ranks[0]));
    const std::int64_t start = bytes_of(offset_of(box.start, strides), bits_);
    const std::span bytes(data, bytes_of(box.elements(), bits_));
    for (const int rank : ranks) {
      const StoredShard& shard = target_.shard(rank);
      copier_.output_.write(shard.file, shard.offset + start, bytes);
      copier_.unreported_bytes_ += std::ssize(bytes);
    }
  }

  TensorCopier& copier_;
  Buffers& buffers_;
  const TransferTables& tables_;
  const StoredTensor& source_;
  const StoredTensor& target_;
  int bits_;

  IndexBox window_;
  std::span<char> free_space_;                // The unused part of the target buffer.
  std::map<int, BufferedPart> target_parts_;  // By the set of ranks that hold the shard.
};

TensorCopier::TensorCopier(FilePool& input, FilePool& output, bool compares_replicas,
                           std::function<void(std::int64_t)> report)
    : input_(input),
      output_(output),
      compares_replicas_(compares_replicas),
      report_(std::move(report)),
      buffers_(std::clamp(std::thread::hardware_concurrency(), 1U, max_copy_threads)) {}

void TensorCopier::copy(const TransferTables& tables, const TransferPattern& pattern,
                        const StoredTensor& source, const StoredTensor& target) {
  if (source.layout.elements() == 0) return;
  std::atomic<std::int64_t> next_window = 0;
  std::atomic<bool> has_failed = false;
  const auto work = [&](int thread) {
    try {
      Job(*this, buffers_[thread], tables, source, target).run(pattern, [&]() -> std::int64_t {
        if (thread == 0) report_(unreported_bytes_.exchange(0));
        return has_failed ? none : next_window++;
      });
    } catch (...) {
      has_failed = true;
      throw;
    }
  };
  const std::int64_t threads =
      std::min(std::ssize(buffers_), source.bytes() / min_bytes_per_thread);
  std::vector<std::future<void>> workers;  // Their destructors wait for the threads.
  for (int thread = 1; thread < threads; ++thread)
    workers.push_back(std::async(std::launch::async, work, thread));
  work(0);
  for (std::future<void>& worker : workers) worker.get();
  report_(unreported_bytes_.exchange(0));
}

}  // namespace tutti::checkpoint
