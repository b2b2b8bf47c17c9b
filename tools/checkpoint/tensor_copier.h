// Runs a transfer's schedule on files, in a bounded amount of memory.
//
// A tensor is processed one window at a time. A window is a range of the whole tensor's elements in
// row-major order, so the part of it that any shard holds is contiguous in that shard. The copier
// reads that part of each source shard, copies the schedule's cells from there to a buffer for each
// target shard, and writes those buffers. So the reads and writes are long, however small the cells
// are. A few threads share the windows of a large tensor.
#pragma once

#include <tutti/runtime/transfer/tables.h>
#include <tutti/tools/checkpoint/checkpoint.h>
#include <tutti/tools/checkpoint/file_pool.h>

#include <atomic>

namespace tutti::checkpoint {

class TensorCopier {
 public:
  /// `report` receives the bytes written since its last call, on the caller's thread. With
  /// `compares_replicas`, the copier reads every replica of a source shard, and throws a UsageError
  /// if they differ.
  TensorCopier(FilePool& input, FilePool& output, bool compares_replicas,
               std::function<void(std::int64_t)> report);

  /// Copies one instance of `pattern`, whose target must be the whole source.
  void copy(const TransferTables& tables, const TransferPattern& pattern,
            const StoredTensor& source, const StoredTensor& target);

 private:
  class Job;

  /// These only grow, and each holds at most one window.
  struct Buffers {
    std::vector<char> source;
    std::vector<char> replica;
    std::vector<char> target;
  };

  FilePool& input_;
  FilePool& output_;
  bool compares_replicas_;
  std::function<void(std::int64_t)> report_;
  std::atomic<std::int64_t> unreported_bytes_ = 0;
  std::vector<Buffers> buffers_;  // For each thread.
};

}  // namespace tutti::checkpoint
