#include <tutti/compiler/verify/mscclpp/interleaving.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace tutti::mscclpp {
namespace {

struct CounterUse {
  int signals = 0;
  int waits = 0;
  Task last_signal{};
  Task last_wait{};
};

std::vector<CounterUse> count_counter_uses(const UnrolledPlan& plan) {
  std::vector<CounterUse> uses(plan.resolved().counters.size());
  for (int block = 0; block < length(plan.resolved().blocks); ++block)
    for (const Task& task : plan.tasks(block))
      for (const Entry& entry : task.instruction->entries) {
        if (entry.signals != none) {
          ++uses[entry.signals].signals;
          uses[entry.signals].last_signal = task;
        }
        if (entry.waits_on != none) {
          ++uses[entry.waits_on].waits;
          uses[entry.waits_on].last_wait = task;
        }
      }
  return uses;
}

/// The state of one call. Copy it to try several choices.
class BlockSimulation {
 public:
  struct Position {
    int task = 0;
    std::uint32_t passed_waits = 0;  // One bit for each entry of that task.

    auto operator<=>(const Position&) const = default;
  };

  /// A wait on a contended counter passes by itself only if no other wait can lose by that.
  BlockSimulation(const UnrolledPlan& plan, const std::vector<int>& contended, WorkBudget& budget)
      : plan_(&plan),
        budget_(&budget),
        positions_(plan.resolved().blocks.size()),
        competitors_(plan.resolved().counters.size()),
        has_packet_(plan.cell_count()) {
    for (const Counter& counter : plan.resolved().counters) values_.push_back(counter.initial);
    const std::vector<CounterUse> uses = count_counter_uses(plan);
    for (const int counter : contended) competitors_[counter] = uses[counter].waits;
  }

  const std::vector<Position>& positions() const { return positions_; }

  /// Runs until no block can go on, and appends the finished tasks to `order`.
  void run(std::vector<Task>& order) {
    for (std::size_t before = SIZE_MAX; std::exchange(before, order.size()) != order.size();)
      for (int block = 0; block < length(positions_); ++block)
        while (!is_finished(block) && try_finish(task_of(block), order)) {
        }
  }

  /// Returns the state after each contended wait that could pass now.
  std::vector<BlockSimulation> choices() const {
    std::vector<BlockSimulation> states;
    for (int block = 0; block < length(positions_); ++block)
      for (int k = 0; !is_finished(block) && k < length(task_of(block).instruction->entries); ++k)
        if (const int counter = pending_wait(block, k); counter != none && values_[counter] > 0) {
          budget_->spend(length(positions_) + length(values_) + length(has_packet_) / 64 + 64);
          states.emplace_back(*this).pass_wait(block, k);
        }
    return states;
  }

  /// Reports a deadlock unless every block has finished. No block may be able to go on.
  void report_deadlock(Findings& findings) const {
    int block = 0;
    while (block < length(positions_) && is_finished(block)) ++block;
    if (block == length(positions_)) return;

    // Follow the waits until they close a cycle, or reach one that nothing will ever meet.
    std::vector<int> path;
    std::vector<std::string> reasons;
    while (block != none && std::ranges::count(path, block) == 0) {
      path.push_back(block);
      const Blockage blockage = find_blockage(block);
      reasons.push_back(plan_->describe(task_of(block)) + " waits for " + blockage.what);
      block = blockage.block;
    }
    const auto place = [&](int at) {
      return findings.location(task_of(path[at]).instruction->op->line);
    };
    if (block == none)
      return findings.add(FindingKind::deadlock,
                          {.place = place(length(path) - 1),
                           .message = reasons.back() + ", which no remaining operation provides",
                           .help = "give each wait a signal, each packet a writer, and each block "
                                   "of a barrier the same number of arrivals"});
    const int first = static_cast<int>(std::ranges::find(path, block) - path.begin());
    Diagnostic diagnostic{.place = place(first),
                          .message = fmt::format("deadlock: {} in a cycle of waits",
                                                 pluralize(length(path) - first, "block")),
                          .help = "in one of these blocks, signal or send before the wait"};
    constexpr int max_notes = 8;
    for (int at = first; at < std::min(length(path), first + max_notes); ++at)
      diagnostic.notes.push_back({place(at), reasons[at]});
    findings.add(FindingKind::deadlock, std::move(diagnostic));
  }

 private:
  struct Blockage {
    std::string what;
    int block = none;  // One that would provide it later.
  };

  struct Packet {
    Location location;
    Piece piece;
  };

  bool is_finished(int block) const {
    return positions_[block].task == length(plan_->tasks(block));
  }
  const Task& task_of(int block) const { return plan_->tasks(block)[positions_[block].task]; }

  /// Returns the counter that entry `k` of the block's task still waits on, or `none`.
  int pending_wait(int block, int k) const {
    if ((positions_[block].passed_waits >> k & 1) != 0) return none;
    return task_of(block).instruction->entries[k].waits_on;
  }

  void pass_wait(int block, int k) {
    const int counter = pending_wait(block, k);
    --values_[counter];
    --competitors_[counter];
    positions_[block].passed_waits |= 1U << k;
  }

  std::optional<Packet> find_missing_packet(const Task& task) const {
    for (const Move& move : task.instruction->moves)
      for (const Location& source : move.sources) {
        if (source.space != Space::packets) continue;
        const std::vector<Piece> pieces = plan_->pieces_of(task, move);
        budget_->spend(length(pieces));
        for (const Piece piece : pieces)
          if (!has_packet_[plan_->cell(source, piece)]) return Packet{source, piece};
      }
    return std::nullopt;
  }

  int find_missing_block(int barrier) const {
    for (const int block : plan_->resolved().barriers[barrier].blocks)
      if (is_finished(block) || task_of(block).instruction->barrier != barrier) return block;
    return none;
  }

  template <class Visit>
  void for_each_written_packet(const Task& task, const Visit& visit) const {
    for_each_move(*task.instruction, [&](const Move& move) {
      for (const Location& target : move.targets) {
        if (target.space != Space::packets) continue;
        for (const Piece piece : plan_->pieces_of(task, move)) visit(plan_->cell(target, piece));
      }
    });
  }

  bool try_finish(const Task& task, std::vector<Task>& order) {
    const Instruction& instruction = *task.instruction;
    budget_->spend(1);
    bool is_ready = !find_missing_packet(task);
    for (int k = 0; k < length(instruction.entries); ++k) {
      const int counter = pending_wait(instruction.block, k);
      if (counter == none) continue;
      if (values_[counter] >= std::max(competitors_[counter], 1))
        pass_wait(instruction.block, k);
      else
        is_ready = false;
    }
    if (!is_ready) return false;

    if (instruction.barrier != none) {
      if (find_missing_block(instruction.barrier) != none) return false;
      for (const int block : plan_->resolved().barriers[instruction.barrier].blocks)
        ++positions_[block].task;
    } else {
      positions_[instruction.block] = {positions_[instruction.block].task + 1};
    }
    for_each_written_packet(task, [&](int cell) { has_packet_[cell] = true; });
    for (const Entry& entry : instruction.entries)
      if (entry.signals != none) ++values_[entry.signals];
    order.push_back(task);
    return true;
  }

  /// Returns the first block with an unfinished task that satisfies `provides`, or `none`.
  template <class Predicate>
  int find_provider(const Predicate& provides) const {
    for (int block = 0; block < length(positions_); ++block) {
      const std::vector<Task>& tasks = plan_->tasks(block);
      if (std::any_of(tasks.begin() + positions_[block].task, tasks.end(), provides)) return block;
    }
    return none;
  }

  Blockage find_blockage(int block) const {
    const Instruction& instruction = *task_of(block).instruction;
    if (const std::optional<Packet> packet = find_missing_packet(task_of(block)))
      return {plan_->describe(packet->location, packet->piece),
              find_provider([&](const Task& task) {
                bool writes = false;
                for_each_written_packet(task, [&](int cell) {
                  writes |= cell == plan_->cell(packet->location, packet->piece);
                });
                return writes;
              })};
    for (int k = 0; k < length(instruction.entries); ++k)
      if (const int counter = pending_wait(block, k); counter != none)
        return {plan_->resolved().counters[counter].name, find_provider([&](const Task& task) {
                  return std::ranges::count(task.instruction->entries, counter, &Entry::signals) >
                         0;
                })};
    const int missing = find_missing_block(instruction.barrier);
    return {fmt::format("block {} at barrier {}", plan_->resolved().blocks[missing].id,
                        instruction.op->barrier_id),
            is_finished(missing) ? none : missing};
  }

  const UnrolledPlan* plan_;
  WorkBudget* budget_;
  std::vector<Position> positions_;  // Indexed by block.
  std::vector<int> values_;          // Indexed by counter.
  std::vector<int> competitors_;  // For a contended counter, its remaining waits. Else at most 0.
  std::vector<bool> has_packet_;  // Indexed by cell.
};

}  // namespace

std::vector<Task> find_interleaving(const UnrolledPlan& plan, WorkBudget& budget,
                                    Findings& findings) {
  std::vector<Task> order;
  BlockSimulation simulation(plan, {}, budget);
  simulation.run(order);
  simulation.report_deadlock(findings);
  return order;
}

void check_all_interleavings(const UnrolledPlan& plan, const std::vector<int>& contended,
                             WorkBudget& budget, Findings& findings) {
  if (contended.empty()) return;
  std::set<std::vector<BlockSimulation::Position>> seen;
  std::vector stack{BlockSimulation(plan, contended, budget)};
  while (!stack.empty() && !findings.failed()) {
    BlockSimulation state = std::move(stack.back());
    stack.pop_back();
    std::vector<Task> order;
    state.run(order);
    if (!seen.insert(state.positions()).second) continue;
    std::vector<BlockSimulation> choices = state.choices();
    if (choices.empty()) state.report_deadlock(findings);
    std::ranges::move(choices, std::back_inserter(stack));
  }
}

void check_counter_balance(const UnrolledPlan& plan, Findings& findings) {
  const std::vector<CounterUse> uses = count_counter_uses(plan);
  for (const FindingKind kind : {FindingKind::deadlock, FindingKind::race}) {
    const bool is_short = kind == FindingKind::deadlock;
    for (int counter = 0; counter < length(uses); ++counter) {
      const auto& [signals, waits, last_signal, last_wait] = uses[counter];
      if (waits == 0 || (is_short ? signals >= waits : signals <= waits)) continue;
      const Task& task = is_short ? last_wait : last_signal;
      const int line = task.instruction->op->line;
      findings.add(
          kind, {.place = findings.location(line),
                 .message = fmt::format(
                     "{} has {} and {} in each call, so {}", plan.resolved().counters[counter].name,
                     pluralize(signals, "signal"), pluralize(waits, "wait"),
                     is_short ? "a later call hangs" : "a wait of the next call passes early"),
                 .notes = {{findings.location(line),
                            fmt::format("the last {} is {}", is_short ? "wait" : "signal",
                                        plan.describe(task))}},
                 .help = "counters are never reset, so the two numbers must be equal"});
    }
    if (findings.failed()) return;
  }
}

}  // namespace tutti::mscclpp
