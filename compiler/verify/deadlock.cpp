#include <tutti/compiler/analysis/progress.h>
#include <tutti/compiler/verify/deadlock.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

namespace tutti {
namespace {

/// Who waits for whom, once a schedule has stopped.
class WaitGraph {
 public:
  WaitGraph(const StepGraph& step_graph, const std::vector<Stall>& stalls)
      : awaited_(stalls.size(), {none, none}),
        waiters_(stalls.size()),
        removed_(stalls.size()),
        came_from_(stalls.size(), none) {
    for (int block = 0; block < length(stalls); ++block) {
      const Stall& stall = stalls[block];
      if (stall.on_dependency)
        awaited_[block][0] = step_graph.nodes[step_graph.nodes[stall.node].after].block;
      if (stall.on_message) awaited_[block][0] = step_graph.blocks[block].producer;
      if (stall.on_slot) awaited_[block][1] = step_graph.blocks[block].consumer;
      for (const int other : awaited_[block])
        if (other != none) ++waiters_[other];
    }
  }

  /// Blocks, each waiting for the next.
  std::vector<int> shortest_cycle() && {
    for (int block = 0; block < length(awaited_); ++block)
      if (waiters_[block] == 0) remove(block);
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
  /// And with it each block that nobody then waits for, since that is on no cycle.
  void remove(int first) {
    for (std::vector<int> doomed{first}; !doomed.empty();) {
      const int block = doomed.back();
      doomed.pop_back();
      if (removed_[block]) continue;
      removed_[block] = true;
      for (const int other : awaited_[block])
        if (other != none && --waiters_[other] == 0) doomed.push_back(other);
    }
  }

  std::vector<int> cycle_through(int start) {
    std::vector<int> reached{start};
    for (std::size_t i = 0; i < reached.size() && came_from_[start] == none; ++i)
      for (const int other : awaited_[reached[i]])
        if (other != none && !removed_[other] && came_from_[other] == none) {
          came_from_[other] = reached[i];
          reached.push_back(other);
        }
    std::vector<int> cycle;
    if (came_from_[start] != none)
      while (cycle.empty() || cycle.back() != start)
        cycle.push_back(came_from_[cycle.empty() ? start : cycle.back()]);
    std::ranges::reverse(cycle);
    for (const int block : reached) came_from_[block] = none;
    return cycle;
  }

  std::vector<std::array<int, 2>> awaited_;
  std::vector<int> waiters_;
  std::vector<bool> removed_;
  std::vector<int> came_from_;
};

Diagnostic describe_cycle(const StepGraph& step_graph, const std::vector<Stall>& stalls,
                          const std::vector<int>& cycle, const Findings& findings) {
  constexpr int max_shown = 32;
  Diagnostic diagnostic{.place = findings.at(step_graph.step(stalls[cycle[0]].node).line),
                        .message = cycle.size() == 1
                                       ? "a step waits for its own block"
                                       : fmt::format("{} steps wait for each other", cycle.size()),
                        .help = "reorder the steps, so that one of these can go first"};
  for (int i = 0; i < length(cycle); ++i) {
    const Stall& stall = stalls[cycle[i]];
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
      diagnostic.notes.push_back({findings.at(step_graph.step(stall.node).line),
                                  step_graph.describe(stall.node) + " waits for " + wait});
  }
  if (length(cycle) > max_shown)
    diagnostic.notes.push_back(
        {findings.at(0), fmt::format("and {} more, back to the first", length(cycle) - max_shown)});
  return diagnostic;
}

}  // namespace

std::optional<std::int64_t> safe_bytes(const Schedule& schedule, CollectiveKind kind,
                                       const TargetRules& rules, const Liveness& liveness) {
  if (liveness.hangs_with == 0) return std::nullopt;
  if (liveness.hangs_with == max_message_chunks) return 0;
  return rules.message_bytes_of(schedule.protocol, kind) * schedule.chunks_per_loop /
         (liveness.hangs_with + 1);
}

Liveness check_deadlock(const Schedule& schedule, const StepGraph& step_graph, CollectiveKind kind,
                        const TargetRules& rules, Findings& findings) {
  const auto run = [&](int message_chunks) {
    return make_progress(step_graph, {fifo_depth(schedule.protocol), message_chunks});
  };
  Progress hung = run(1);
  if (!hung.hangs()) return {.order = std::move(hung.order)};

  // Larger sizes mean fewer chunks a message, and fewer never remove a hang: bisect for the edge.
  Liveness liveness{.hangs_with = 1};
  auto& [order, hangs_with] = liveness;
  for (int works_with = max_message_chunks + 1; works_with - hangs_with > 1;) {
    const int middle = (hangs_with + works_with) / 2;
    Progress trial = run(middle);
    if (trial.hangs()) {
      hangs_with = middle;
      hung = std::move(trial);
    } else {
      works_with = middle;
      order = std::move(trial.order);
    }
  }

  std::vector<int> cycle = WaitGraph(step_graph, hung.stalls).shortest_cycle();
  Diagnostic diagnostic = describe_cycle(step_graph, hung.stalls, cycle, findings);
  if (hangs_with == max_message_chunks) {
    diagnostic.message = "it hangs at every size: " + diagnostic.message;
  } else {
    const std::int64_t safe = safe_bytes(schedule, kind, rules, liveness).value_or(0);
    const std::int64_t max_bytes = schedule.max_bytes.value_or(0);
    const bool beyond = max_bytes > 0 && max_bytes <= safe;
    diagnostic.message =
        fmt::format("{}it {} above {}, where a message holds only {}: {}",
                    beyond ? "beyond its maxBytes, " : "", beyond ? "would hang" : "hangs",
                    format_size(safe), pluralize(hangs_with, "chunk"), diagnostic.message);
    if (beyond)
      diagnostic.severity = Severity::warning;
    else if (safe > schedule.min_bytes.value_or(0))
      diagnostic.help += fmt::format(", or set maxBytes=\"{}\"", safe);
  }
  for (int& member : cycle) member = hung.stalls[member].node;
  findings.add(FindingKind::deadlock, std::move(diagnostic), std::move(cycle));
  return liveness;
}

}  // namespace tutti
