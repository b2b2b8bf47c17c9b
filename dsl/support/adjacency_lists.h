// The adjacency lists of a directed graph, in compressed sparse row (CSR) form.
#pragma once

#include <tutti/dsl/support/index.h>

#include <span>
#include <vector>

namespace tutti {

/// Stores one list of node indices for each node, all in one array.
class AdjacencyLists {
 public:
  /// Adds a node whose adjacency list is `list`.
  void append(std::span<const int> list) {
    entries_.insert(entries_.end(), list.begin(), list.end());
    starts_.push_back(length(entries_));
  }

  int size() const { return length(starts_) - 1; }

  std::span<const int> operator[](int node) const {
    return {entries_.begin() + starts_[node], entries_.begin() + starts_[node + 1]};
  }

  /// Returns the graph with every edge reversed. Each list of the result is in ascending order.
  AdjacencyLists transposed() const {
    AdjacencyLists result;
    result.starts_.assign(starts_.size(), 0);
    for (const int entry : entries_) ++result.starts_[entry];
    for (int node = 1; node <= size(); ++node) result.starts_[node] += result.starts_[node - 1];
    result.entries_.resize(entries_.size());
    for (int node = size() - 1; node >= 0; --node)
      for (const int entry : (*this)[node]) result.entries_[--result.starts_[entry]] = node;
    return result;
  }

 private:
  std::vector<int> starts_{0};
  std::vector<int> entries_;
};

}  // namespace tutti
