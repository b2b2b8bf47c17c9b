#include <tutti/compiler/analysis/dry_run.h>
#include <tutti/compiler/verify/deadlock.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

namespace tutti {
namespace {

/// The wait-for graph of the thread blocks of a deadlocked schedule.
class BlockWaitForGraph {
 public:
  BlockWaitForGraph(const StepGraph& step_graph, const std::vector<BlockStall>& stalls)
      : awaited_(stalls.size(), {none, none}),
        waiter_counts_(stalls.size()),
        removed_(stalls.size()),
        parent_(stalls.size(), none) {
    for (int block = 0; block < length(stalls); ++block) {
      const BlockStall& stall = stalls[block];
      if (stall.on_dependency)
        awaited_[block][0] = step_graph.nodes[step_graph.nodes[stall.node].after].block;
      if (stall.on_message) awaited_[block][0] = step_graph.blocks[block].producer;
      if (stall.on_slot) awaited_[block][1] = step_graph.blocks[block].consumer;
      for (const int other : awaited_[block])
        if (other != none) ++waiter_counts_[other];
    }
  }

  /// Returns the blocks of a shortest cycle. Each block waits for the next.
  std::vector<int> shortest_cycle() && {
    for (int block = 0; block < length(awaited_); ++block)
      if (waiter_counts_[block] == 0) remove(block);
    std::vector<int> shortest;
    for (int block = 0; block < length(awaited_); ++block) {
      if (removed_[block]) continue;
      std::vector<int> cycle = cycle_through(block);
      if (!cycle.empty() && (shortest.empty() || cycle.size() < shortest.size()))
        shortest = std::move(cycle);
      remove(block);
    }
    return shortest;
  }

 private:
  /// Removes `first`, and then every block that is left without waiters and so is on no cycle.
  void remove(int first) {
    for (std::vector<int> worklist{first}; !worklist.empty();) {
      const int block = worklist.back();
      worklist.pop_back();
      if (removed_[block]) continue;
      removed_[block] = true;
      for (const int other : awaited_[block])
        if (other != none && --waiter_counts_[other] == 0) worklist.push_back(other);
    }
  }

  /// Returns a shortest cycle through `start` by breadth-first search, or an empty list.
  std::vector<int> cycle_through(int start) {
    std::vector<int> reached{start};
    for (std::size_t i = 0; i < reached.size() && parent_[start] == none; ++i)
      for (const int other : awaited_[reached[i]])
        if (other != none && !removed_[other] && parent_[other] == none) {
          parent_[other] = reached[i];
          reached.push_back(other);
        }
    std::vector<int> cycle;
    if (parent_[start] != none)
      while (cycle.empty() || cycle.back() != start)
        cycle.push_back(parent_[cycle.empty() ? start : cycle.back()]);
    std::ranges::reverse(cycle);
    for (const int block : reached) parent_[block] = none;
    return cycle;
  }

  // All four are indexed by block.
  std::vector<std::array<int, 2>> awaited_;  // The blocks that it waits for, or `none`.
  std::vector<int> waiter_counts_;  // The number of edges to it from blocks not yet removed.
  std::vector<bool> removed_;
  std::vector<int> parent_;  // Its predecessor in the current search.
};

Diagnostic describe_wait_cycle(const StepGraph& step_graph, const std::vector<BlockStall>& stalls,
                               const std::vector<int>& cycle, const Findings& findings) {
  constexpr int max_shown = 32;
  Diagnostic diagnostic{.place = findings.location(step_graph.step(stalls[cycle[0]].node).line),
                        .message = cycle.size() == 1
                                       ? "a step waits for its own block"
                                       : fmt::format("{} steps wait for each other", cycle.size()),
                        .help = "reorder the steps, so that one of them can run first"};
  for (int i = 0; i < length(cycle); ++i) {
    const BlockStall& stall = stalls[cycle[i]];
    const int next = cycle[(i + 1) % cycle.size()];
    const StepGraph::Block& other = step_graph.blocks[next];
    std::string wait;
    if (stall.on_dependency) {
      wait = fmt::format("step {} of block {}",
                         step_graph.position(step_graph.nodes[stall.node].after), other.source->id);
    } else if (stall.on_message && step_graph.blocks[cycle[i]].producer == next) {
      wait = fmt::format("a message from rank {}", other.rank);
    } else {
      wait = fmt::format("room in its FIFO to rank {}", other.rank);
      diagnostic.help = "put sends and receives on separate blocks, or send less before receiving";
    }
    if (i < max_shown)
      diagnostic.notes.push_back({findings.location(step_graph.step(stall.node).line),
                                  step_graph.describe(stall.node) + " waits for " + wait});
  }
  if (length(cycle) > max_shown)
    diagnostic.notes.push_back({findings.location(0), fmt::format("and {} more, back to the first",
                                                                  length(cycle) - max_shown)});
  return diagnostic;
}

}  // namespace

std::optional<std::int64_t> max_safe_bytes(const Schedule& schedule, CollectiveKind kind,
                                           const TargetRules& rules,
                                           const DeadlockResult& deadlock) {
  if (deadlock.max_hanging_chunks == 0) return std::nullopt;
  if (deadlock.max_hanging_chunks == max_message_chunks) return 0;
  return rules.message_bytes_of(schedule.protocol, kind) * schedule.chunks_per_loop /
         (deadlock.max_hanging_chunks + 1);
}

DeadlockResult check_deadlock(const Schedule& schedule, const StepGraph& step_graph,
                              CollectiveKind kind, const TargetRules& rules, Findings& findings) {
  const auto run = [&](int message_chunks) {
    return dry_run(step_graph, {fifo_depth(schedule.protocol), message_chunks});
  };
  DryRunResult hung = run(1);
  if (!hung.hangs()) return {.order = std::move(hung.order)};

  // One chunk per message is the worst case. A schedule that hangs at some number of chunks per
  // message also hangs at every smaller number, so a binary search finds the threshold.
  DeadlockResult deadlock{.max_hanging_chunks = 1};
  auto& [order, max_hanging_chunks] = deadlock;
  for (int min_working_chunks = max_message_chunks + 1;
       min_working_chunks - max_hanging_chunks > 1;) {
    const int middle = (max_hanging_chunks + min_working_chunks) / 2;
    DryRunResult trial = run(middle);
    if (trial.hangs()) {
      max_hanging_chunks = middle;
      hung = std::move(trial);
    } else {
      min_working_chunks = middle;
      order = std::move(trial.order);
    }
  }

  std::vector<int> cycle = BlockWaitForGraph(step_graph, hung.stalls).shortest_cycle();
  Diagnostic diagnostic = describe_wait_cycle(step_graph, hung.stalls, cycle, findings);
  if (max_hanging_chunks == max_message_chunks) {
    diagnostic.message = "the schedule hangs at every size: " + diagnostic.message;
  } else {
    const std::int64_t safe = max_safe_bytes(schedule, kind, rules, deadlock).value_or(0);
    const std::int64_t max_bytes = schedule.max_bytes.value_or(0);
    const bool beyond_max_bytes = max_bytes > 0 && max_bytes <= safe;
    diagnostic.message = fmt::format(
        "{}the schedule {} above {}, where a message holds only {}: {}",
        beyond_max_bytes ? "beyond its maxBytes, " : "", beyond_max_bytes ? "would hang" : "hangs",
        format_size(safe), pluralize(max_hanging_chunks, "chunk"), diagnostic.message);
    if (beyond_max_bytes)
      diagnostic.severity = Severity::warning;
    else if (safe > schedule.min_bytes.value_or(0))
      diagnostic.help += fmt::format(", or set maxBytes=\"{}\"", safe);
  }
  for (int& member : cycle) member = hung.stalls[member].node;  // From blocks to their steps.
  findings.add(FindingKind::deadlock, std::move(diagnostic), std::move(cycle));
  return deadlock;
}

}  // namespace tutti
