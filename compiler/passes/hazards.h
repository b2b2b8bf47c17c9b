#pragma once

#include <tutti/dsl/chunk_graph.h>
#include <tutti/dsl/support/index.h>

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

namespace tutti {

/// Follows numbered actions in order, and finds for each the earlier ones that it must come after:
/// the last writer of what it reads, and the readers since of what it writes.
class Hazards {
 public:
  explicit Hazards(const ChunkGraph& graph) : histories_(graph) {}

  int writer(Location chunk) const { return histories_[chunk].writer; }

  void begin(int action) {
    action_ = action;
    found_.clear();
  }

  void read(Location start, int count) {
    for (int i = 0; i < count; ++i) {
      History& history = histories_[start + i];
      find(history.writer);
      reads_.push_back({action_, std::exchange(history.last_read, length(reads_))});
    }
  }

  void write(Location start, int count) {
    for (int i = 0; i < count; ++i) {
      const History history = std::exchange(histories_[start + i], {.writer = action_});
      if (history.last_read == none) find(history.writer);
      for (int read = history.last_read; read != none; read = reads_[read].previous)
        find(reads_[read].action);
    }
  }

  /// What has been found since `begin`: each once, ascending.
  std::span<const int> found() {
    std::ranges::sort(found_);
    found_.erase(std::ranges::unique(found_).begin(), found_.end());
    return found_;
  }

 private:
  struct History {
    int writer = none;
    int last_read = none;
  };

  struct Read {
    int action;
    int previous;
  };

  void find(int action) {
    if (action != none && action != action_ && (found_.empty() || found_.back() != action))
      found_.push_back(action);
  }

  PerChunk<History> histories_;
  std::vector<Read> reads_;
  std::vector<int> found_;
  int action_ = none;
};

}  // namespace tutti
