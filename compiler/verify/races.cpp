#include <tutti/compiler/verify/happens_before.h>
#include <tutti/compiler/verify/races.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tutti {
namespace {

/// The pairs of steps that must be ordered. It is enough to pair each access with the last write,
/// and each write with the reads since: the rest follow.
class Conflicts {
 public:
  Conflicts(const StepGraph& step_graph, const ChunkNumbering& cells, std::span<const int> order)
      : step_graph_(step_graph),
        histories_(cells.size()),
        paired_with_(step_graph.nodes.size(), none) {
    for (const int node : order) {
      const ChunkAccess touch = cells.accesses_of(step_graph, node);
      for (int i = 0; i < touch.count; ++i) {
        if (touch.read != none && touch.read != touch.write) read(touch.read + i, {node, i});
        if (touch.write != none) write(touch.write + i, {node, i});
      }
    }
  }

  std::span<const StepPair> pairs() const { return pairs_; }
  int cell(int pair) const { return cells_[pair]; }
  bool in_one_stream(StepPair pair) const {
    return step_graph_.nodes[pair.earlier].stream == step_graph_.nodes[pair.later].stream;
  }

 private:
  struct Access {
    int node = none;
    int chunk = 0;  // within the step's range
  };

  struct Read {
    Access access;
    int previous;
  };

  struct History {
    Access write;
    int last_read = none;
  };

  bool in_one_block(Access a, Access b) const {
    return step_graph_.nodes[a.node].block == step_graph_.nodes[b.node].block;
  }

  void read(int cell, Access access) {
    History& history = histories_[cell];
    conflict(cell, history.write, access);
    if (history.last_read != none && in_one_block(reads_[history.last_read].access, access))
      reads_[history.last_read].access = access;
    else
      reads_.push_back({access, std::exchange(history.last_read, length(reads_))});
  }

  void write(int cell, Access access) {
    const History history = std::exchange(histories_[cell], {.write = access});
    if (history.last_read == none) conflict(cell, history.write, access);
    for (int read = history.last_read; read != none; read = reads_[read].previous)
      conflict(cell, reads_[read].access, access);
  }

  void conflict(int cell, Access earlier, Access later) {
    if (earlier.node == none || in_one_block(earlier, later)) return;
    if (in_one_stream({earlier.node, later.node}) && earlier.chunk == later.chunk) return;
    if (std::exchange(paired_with_[earlier.node], later.node) == later.node) return;
    pairs_.push_back({earlier.node, later.node});
    cells_.push_back(cell);
  }

  const StepGraph& step_graph_;
  std::vector<History> histories_;
  std::vector<Read> reads_;
  std::vector<int> paired_with_;
  std::vector<StepPair> pairs_;
  std::vector<int> cells_;
};

/// The same order, but with `node` and all that needs it put off until just after `other`.
std::vector<int> put_off(const StepGraph& step_graph, std::span<const int> order, int node,
                         int other) {
  std::vector<bool> late(order.size());
  const auto is_late = [&](int step) { return step != none && late[step]; };
  for (const int step : order)
    late[step] = step == node || is_late(step_graph.previous(step)) ||
                 is_late(step_graph.nodes[step].after) || is_late(step_graph.nodes[step].sender);
  const auto end = std::ranges::find(order, other) + 1;
  std::vector<int> result;
  std::ranges::remove_copy_if(order.begin(), end, std::back_inserter(result), is_late);
  std::ranges::copy_if(order.begin(), end, std::back_inserter(result), is_late);
  result.insert(result.end(), end, order.end());
  return result;
}

std::string suggest_dependency(const StepGraph& step_graph, StepPair pair) {
  const auto name = [&](int node) {
    const int line = step_graph.step(node).line;
    return line > 0 ? fmt::format("line {}", line) : step_graph.describe(node);
  };
  return fmt::format(
      R"(put depid="{}" deps="{}" on {}{}{})", step_graph.block_of(pair.earlier).source->id,
      step_graph.position(pair.earlier),
      step_graph.step(pair.later).after ? "a new nop in front of " : "", name(pair.later),
      step_graph.step(pair.earlier).signals ? "" : ", and hasdep=\"1\" on " + name(pair.earlier));
}

/// "writes output[3]".
std::string describe_access(const StepGraph& step_graph, const ChunkNumbering& cells, int node,
                            int cell) {
  const ChunkAccess touch = cells.accesses_of(step_graph, node);
  const bool writes =
      touch.write != none && cell >= touch.write && cell < touch.write + touch.count;
  const Address start = writes ? step_graph.step(node).dst : step_graph.step(node).src;
  return fmt::format(
      "{} {} {}", step_graph.describe(node), writes ? "writes" : "reads",
      format_range(name(start.buffer), start.offset + cell - (writes ? touch.write : touch.read)));
}

}  // namespace

void check_races(const StepGraph& step_graph, const ChunkNumbering& cells,
                 std::span<const int> order, const CountFaults& count_faults, Findings& findings) {
  const Conflicts conflicts(step_graph, cells, order);
  std::vector<int> races =
      find_unordered(step_graph, order, conflicts.pairs(), SendSignals::when_finished);
  if (races.empty()) return;

  findings.add_unshown(FindingKind::race, std::max(0, length(races) - limits::faults_shown));
  std::ranges::sort(races, {},
                    [&](int race) { return std::pair(conflicts.pairs()[race].later, race); });
  races.resize(std::min(length(races), limits::faults_shown));
  const std::int64_t faults = count_faults(order);
  for (const int race : races) {
    StepPair pair = conflicts.pairs()[race];
    const bool streams = conflicts.in_one_stream(pair);
    if (!streams && faults > 0 &&
        count_faults(put_off(step_graph, order, pair.earlier, pair.later)) < faults)
      std::swap(pair.earlier, pair.later);
    const auto access = [&](int node) {
      return describe_access(step_graph, cells, node, conflicts.cell(race));
    };
    findings.add(
        FindingKind::race,
        {.place = findings.at(step_graph.step(pair.later).line),
         .message = access(pair.later) + " in a race",
         .notes = {{findings.at(step_graph.step(pair.earlier).line),
                    access(pair.earlier) + (streams ? ", and one message streams through both"
                                                    : ", and nothing orders the two")}},
         .help = streams ? "give the two the same range, or ranges that do not overlap"
                         : suggest_dependency(step_graph, pair)},
        {pair.earlier, pair.later});
  }
}

std::optional<StepPair> find_race(const StepGraph& step_graph, const ChunkNumbering& cells,
                                  std::span<const int> order, SendSignals signals) {
  const Conflicts conflicts(step_graph, cells, order);
  const std::vector<int> races = find_unordered(step_graph, order, conflicts.pairs(), signals);
  return races.empty() ? std::nullopt : std::optional(conflicts.pairs()[races[0]]);
}

}  // namespace tutti
