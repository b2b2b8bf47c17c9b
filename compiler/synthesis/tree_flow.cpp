// Dinic's algorithm, searching backward from the sink. Trees are bits of a TreeSet and not vertices
// of the network, so a rank scans the trees that it can supply 64 at a time.
#include <tutti/compiler/synthesis/tree_flow.h>

#include <algorithm>

namespace tutti::synthesis {

TreeFlow::TreeFlow(const PartialForest& partial) : partial_(partial), satisfied_(partial.trees) {}

void TreeFlow::reset(int sink) {
  sink_ = sink;
  satisfied_ = partial_.reached[sink];
  suppliers_.assign(partial_.trees, none);
  flows_.assign(partial_.arcs.size(), 0);
  missing_ = partial_.trees - satisfied_.size();
}

void TreeFlow::push_direct(int tree, int arc) {
  suppliers_[tree] = partial_.arcs[arc].from;
  satisfied_.add(tree);
  ++flows_[arc];
  --missing_;
}

bool TreeFlow::augment_to_full() {
  // Changing suppliers is slower and seldom needed, so try without it first.
  for (const bool may_change_suppliers : {false, true}) {
    may_change_suppliers_ = may_change_suppliers;
    while (missing_ > 0 && build_level_graph()) missing_ -= pull_flow(sink_, missing_);
  }
  return missing_ == 0;
}

/// Computes the levels by breadth-first search. Returns true if it finds a rank that can supply an
/// unsatisfied tree.
bool TreeFlow::build_level_graph() {
  levels_.assign(partial_.reached.size(), none);
  levels_[sink_] = 0;
  bfs_queue_.assign(1, sink_);
  bool found = false;
  for (std::size_t i = 0; i < bfs_queue_.size(); ++i) {
    const int rank = bfs_queue_[i];
    const auto visit = [&](int other) {
      if (other != none && levels_[other] == none) {
        levels_[other] = levels_[rank] + 1;
        bfs_queue_.push_back(other);
      }
      return true;
    };
    found = found || !partial_.reached[rank].is_subset_of(satisfied_);
    for (const int arc : partial_.arcs_into[rank])
      if (flows_[arc] < partial_.arcs[arc].capacity) visit(partial_.arcs[arc].from);
    for (const int arc : partial_.arcs_from[rank])
      if (flows_[arc] > 0) visit(partial_.arcs[arc].to);
    if (may_change_suppliers_)
      partial_.reached[rank].for_each_not_in(partial_.reached[sink_],
                                             [&](int tree) { return visit(suppliers_[tree]); });
  }
  return found;
}

/// Finds a blocking flow: pulls up to `wanted` more units to `rank`, and returns how many it got.
// NOLINTBEGIN(misc-no-recursion): each call descends one level
int TreeFlow::pull_flow(int rank, int wanted) {
  int remaining = wanted;
  const auto pull = [&](int other, int residual) {
    const bool is_next_level = remaining > 0 && residual > 0 && levels_[other] == levels_[rank] + 1;
    const int units = is_next_level ? pull_flow(other, std::min(remaining, residual)) : 0;
    remaining -= units;
    return units;
  };
  partial_.reached[rank].for_each_not_in(satisfied_, [&](int tree) {
    suppliers_[tree] = rank;
    satisfied_.add(tree);
    return --remaining > 0;
  });
  for (const int arc : partial_.arcs_into[rank])
    flows_[arc] += pull(partial_.arcs[arc].from, partial_.arcs[arc].capacity - flows_[arc]);
  for (const int arc : partial_.arcs_from[rank])
    flows_[arc] -= pull(partial_.arcs[arc].to, flows_[arc]);
  if (may_change_suppliers_ && remaining > 0)
    partial_.reached[rank].for_each_not_in(partial_.reached[sink_], [&](int tree) {
      if (pull(suppliers_[tree], 1) > 0) suppliers_[tree] = rank;
      return remaining > 0;
    });
  if (remaining > 0) levels_[rank] = none;
  return wanted - remaining;
}
// NOLINTEND(misc-no-recursion)

}  // namespace tutti::synthesis
