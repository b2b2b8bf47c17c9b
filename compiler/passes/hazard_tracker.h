// Finds data hazards (read-after-write, write-after-read and write-after-write) between the nodes
// of a sequence. A node is an operation in `lower`, and an instruction in `place_dependencies`.
#pragma once

#include <tutti/dsl/chunk_graph.h>
#include <tutti/dsl/support/index.h>

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

namespace tutti {

/// For each node in order, call `begin`, then `read` and `write` for its accesses, then
/// `predecessors`. A read conflicts with the last write of the chunk. A write conflicts with the
/// reads since the last write, or with that write if there are none.
class HazardTracker {
 public:
  explicit HazardTracker(const ChunkGraph& graph) : histories_(graph) {}

  /// Returns the last node so far that wrote `chunk`, or `none`.
  int last_writer(Location chunk) const { return histories_[chunk].writer; }

  void begin(int node) {
    node_ = node;
    predecessors_.clear();
  }

  void read(Location start, int count) {
    for (int i = 0; i < count; ++i) {
      ChunkHistory& history = histories_[start + i];
      add_predecessor(history.writer);
      reads_.push_back({node_, std::exchange(history.last_read, length(reads_))});
    }
  }

  void write(Location start, int count) {
    for (int i = 0; i < count; ++i) {
      const ChunkHistory history = std::exchange(histories_[start + i], {.writer = node_});
      if (history.last_read == none) add_predecessor(history.writer);
      for (int read = history.last_read; read != none; read = reads_[read].previous)
        add_predecessor(reads_[read].node);
    }
  }

  /// Returns the earlier nodes that conflict with the accesses since `begin`, sorted and without
  /// duplicates.
  std::span<const int> predecessors() {
    std::ranges::sort(predecessors_);
    predecessors_.erase(std::ranges::unique(predecessors_).begin(), predecessors_.end());
    return predecessors_;
  }

 private:
  struct ChunkHistory {
    int writer = none;
    /// Head of the linked list of reads since that write, as an index into `reads_`.
    int last_read = none;
  };

  struct Read {
    int node;
    int previous;  ///< The previous read of the same chunk, or `none`.
  };

  void add_predecessor(int node) {
    if (node != none && node != node_ && (predecessors_.empty() || predecessors_.back() != node))
      predecessors_.push_back(node);
  }

  PerChunk<ChunkHistory> histories_;
  std::vector<Read> reads_;
  std::vector<int> predecessors_;
  int node_ = none;
};

}  // namespace tutti
