#include <tutti/compiler/verify/happens_before.h>
#include <tutti/compiler/verify/races.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tutti {
namespace {

/// Finds the pairs of steps that must be ordered. Each read is paired with the chunk's last write.
/// Each write is paired with the reads since the last write, or with that write if there are none.
/// All other orderings follow by transitivity. Pairs that are always ordered are left out: two
/// steps of one block, and two steps of one relay chain that have the chunk at the same index of
/// their ranges.
class StepConflicts {
 public:
  StepConflicts(const StepGraph& step_graph, const ChunkNumbering& chunk_ids,
                std::span<const int> order)
      : step_graph_(step_graph),
        histories_(chunk_ids.size()),
        paired_with_(step_graph.nodes.size(), none) {
    for (const int node : order) {
      const ChunkAccess access = chunk_ids.accesses_of(step_graph, node);
      for (int i = 0; i < access.count; ++i) {
        if (access.read != none && access.read != access.write) read(access.read + i, {node, i});
        if (access.write != none) write(access.write + i, {node, i});
      }
    }
  }

  std::span<const StepPair> pairs() const { return pairs_; }
  int conflict_chunk(int pair) const { return conflict_chunks_[pair]; }
  bool in_same_chain(StepPair pair) const {
    return step_graph_.nodes[pair.earlier].chain_head == step_graph_.nodes[pair.later].chain_head;
  }

 private:
  struct Access {
    int node = none;
    int chunk = 0;  // The index within the step's range.
  };

  struct Read {
    Access access;
    int previous;  // The previous read of the chunk, as an index into `reads_`, or `none`.
  };

  struct ChunkHistory {
    Access write;          // The last write.
    int last_read = none;  // The head of the list of reads since that write.
  };

  bool in_same_block(Access a, Access b) const {
    return step_graph_.nodes[a.node].block == step_graph_.nodes[b.node].block;
  }

  void read(int chunk_id, Access access) {
    ChunkHistory& history = histories_[chunk_id];
    add_conflict(chunk_id, history.write, access);
    if (history.last_read != none && in_same_block(reads_[history.last_read].access, access))
      reads_[history.last_read].access = access;
    else
      reads_.push_back({access, std::exchange(history.last_read, length(reads_))});
  }

  void write(int chunk_id, Access access) {
    const ChunkHistory history = std::exchange(histories_[chunk_id], {.write = access});
    if (history.last_read == none) add_conflict(chunk_id, history.write, access);
    for (int read = history.last_read; read != none; read = reads_[read].previous)
      add_conflict(chunk_id, reads_[read].access, access);
  }

  void add_conflict(int chunk_id, Access earlier, Access later) {
    if (earlier.node == none || in_same_block(earlier, later)) return;
    if (in_same_chain({earlier.node, later.node}) && earlier.chunk == later.chunk) return;
    if (std::exchange(paired_with_[earlier.node], later.node) == later.node) return;
    pairs_.push_back({earlier.node, later.node});
    conflict_chunks_.push_back(chunk_id);
  }

  const StepGraph& step_graph_;
  std::vector<ChunkHistory> histories_;  // Indexed by chunk id.
  std::vector<Read> reads_;
  std::vector<int> paired_with_;  // Indexed by node: its last partner, to avoid duplicate pairs.
  std::vector<StepPair> pairs_;
  std::vector<int> conflict_chunks_;  // Indexed like `pairs_`: a chunk id that both steps access.
};

/// Returns `order` with `node`, and every step that depends on it, delayed until after `other`.
std::vector<int> delay_step(const StepGraph& step_graph, std::span<const int> order, int node,
                            int other) {
  std::vector<bool> delayed(order.size());
  const auto is_delayed = [&](int step) { return step != none && delayed[step]; };
  for (const int step : order)
    delayed[step] = step == node || is_delayed(step_graph.previous(step)) ||
                    is_delayed(step_graph.nodes[step].after) ||
                    is_delayed(step_graph.nodes[step].sender);
  const auto end = std::ranges::find(order, other) + 1;
  std::vector<int> result;
  std::ranges::remove_copy_if(order.begin(), end, std::back_inserter(result), is_delayed);
  std::ranges::copy_if(order.begin(), end, std::back_inserter(result), is_delayed);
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

/// Returns the step's description, followed by text such as "writes output[3]".
std::string describe_chunk_access(const StepGraph& step_graph, const ChunkNumbering& chunk_ids,
                                  int node, int chunk_id) {
  const ChunkAccess access = chunk_ids.accesses_of(step_graph, node);
  const bool writes =
      access.write != none && chunk_id >= access.write && chunk_id < access.write + access.count;
  const Address start = writes ? step_graph.step(node).dst : step_graph.step(node).src;
  return fmt::format("{} {} {}", step_graph.describe(node), writes ? "writes" : "reads",
                     format_range(name(start.buffer),
                                  start.offset + chunk_id - (writes ? access.write : access.read)));
}

}  // namespace

void check_races(const StepGraph& step_graph, const ChunkNumbering& chunk_ids,
                 std::span<const int> order, const CountErrors& count_errors, Findings& findings) {
  const StepConflicts conflicts(step_graph, chunk_ids, order);
  std::vector<int> races =
      find_unordered(step_graph, order, conflicts.pairs(), SendSignals::when_finished);
  if (races.empty()) return;

  findings.add_omitted(FindingKind::race, std::max(0, length(races) - limits::faults_shown));
  std::ranges::sort(races, {},
                    [&](int race) { return std::pair(conflicts.pairs()[race].later, race); });
  races.resize(std::min(length(races), limits::faults_shown));
  const std::int64_t errors = count_errors(order);
  for (const int race : races) {
    StepPair pair = conflicts.pairs()[race];
    const bool same_chain = conflicts.in_same_chain(pair);
    if (!same_chain && errors > 0 &&
        count_errors(delay_step(step_graph, order, pair.earlier, pair.later)) < errors)
      std::swap(pair.earlier, pair.later);
    const auto access = [&](int node) {
      return describe_chunk_access(step_graph, chunk_ids, node, conflicts.conflict_chunk(race));
    };
    findings.add(
        FindingKind::race,
        {.place = findings.location(step_graph.step(pair.later).line),
         .message = access(pair.later) + " in a race",
         .notes = {{findings.location(step_graph.step(pair.earlier).line),
                    access(pair.earlier) + (same_chain ? ", and both are in one relay chain"
                                                       : ", and nothing orders the two")}},
         .help = same_chain ? "give both steps the same range, or ranges that do not overlap"
                            : suggest_dependency(step_graph, pair)},
        {pair.earlier, pair.later});
  }
}

std::optional<StepPair> find_race(const StepGraph& step_graph, const ChunkNumbering& chunk_ids,
                                  std::span<const int> order, SendSignals signals) {
  const StepConflicts conflicts(step_graph, chunk_ids, order);
  const std::vector<int> races = find_unordered(step_graph, order, conflicts.pairs(), signals);
  return races.empty() ? std::nullopt : std::optional(conflicts.pairs()[races[0]]);
}

}  // namespace tutti
