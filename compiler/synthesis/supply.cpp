// Dinic's algorithm, searching back from the sink. The trees are not vertices but bits, so a rank
// finds those that it can supply a word at a time.
#include <tutti/compiler/synthesis/supply.h>

#include <algorithm>

namespace tutti::synthesis {

Supply::Supply(const Growth& growth) : growth_(growth), settled_(growth.trees) {}

void Supply::aim_at(int sink) {
  sink_ = sink;
  settled_ = growth_.reached[sink];
  suppliers_.assign(growth_.trees, none);
  flows_.assign(growth_.arcs.size(), 0);
  missing_ = growth_.trees - settled_.size();
}

void Supply::feed(int tree, int arc) {
  suppliers_[tree] = growth_.arcs[arc].from;
  settled_.add(tree);
  ++flows_[arc];
  --missing_;
}

bool Supply::complete() {
  // To move trees costs more, and is seldom needed.
  for (const bool moves_trees : {false, true}) {
    moves_trees_ = moves_trees;
    while (missing_ > 0 && measure_levels()) missing_ -= draw(sink_, missing_);
  }
  return missing_ == 0;
}

/// Says whether it met a rank that has a tree to supply.
bool Supply::measure_levels() {
  levels_.assign(growth_.reached.size(), none);
  levels_[sink_] = 0;
  measured_.assign(1, sink_);
  bool found = false;
  for (std::size_t i = 0; i < measured_.size(); ++i) {
    const int rank = measured_[i];
    const auto meet = [&](int other) {
      if (other != none && levels_[other] == none) {
        levels_[other] = levels_[rank] + 1;
        measured_.push_back(other);
      }
      return true;
    };
    found = found || !growth_.reached[rank].is_within(settled_);
    for (const int arc : growth_.arcs_into[rank])
      if (flows_[arc] < growth_.arcs[arc].room) meet(growth_.arcs[arc].from);
    for (const int arc : growth_.arcs_from[rank])
      if (flows_[arc] > 0) meet(growth_.arcs[arc].to);
    if (moves_trees_)
      growth_.reached[rank].for_each_not_in(growth_.reached[sink_],
                                            [&](int tree) { return meet(suppliers_[tree]); });
  }
  return found;
}

/// Brings up to `wanted` more units to the rank, and returns how many.
// NOLINTBEGIN(misc-no-recursion): it goes one level further each time
int Supply::draw(int rank, int wanted) {
  int left = wanted;
  const auto pull = [&](int other, int most) {
    const bool leads_on = left > 0 && most > 0 && levels_[other] == levels_[rank] + 1;
    const int units = leads_on ? draw(other, std::min(left, most)) : 0;
    left -= units;
    return units;
  };
  growth_.reached[rank].for_each_not_in(settled_, [&](int tree) {
    suppliers_[tree] = rank;
    settled_.add(tree);
    return --left > 0;
  });
  for (const int arc : growth_.arcs_into[rank])
    flows_[arc] += pull(growth_.arcs[arc].from, growth_.arcs[arc].room - flows_[arc]);
  for (const int arc : growth_.arcs_from[rank])
    flows_[arc] -= pull(growth_.arcs[arc].to, flows_[arc]);
  if (moves_trees_ && left > 0)
    growth_.reached[rank].for_each_not_in(growth_.reached[sink_], [&](int tree) {
      if (pull(suppliers_[tree], 1) > 0) suppliers_[tree] = rank;
      return left > 0;
    });
  if (left > 0) levels_[rank] = none;
  return wanted - left;
}
// NOLINTEND(misc-no-recursion)

}  // namespace tutti::synthesis
