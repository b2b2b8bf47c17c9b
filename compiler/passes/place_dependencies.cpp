#include <tutti/compiler/passes/hazards.h>
#include <tutti/compiler/passes/place_dependencies.h>

#include <algorithm>
#include <queue>
#include <ranges>
#include <utility>

namespace tutti {
namespace {

/// Walks back from an instruction through all that it follows, the latest first.
class Ancestors {
 public:
  explicit Ancestors(const InstructionGraph& graph)
      : graph_(graph),
        seen_(graph.instructions.size(), none),
        latest_(graph.blocks.size()),
        last_exits_(graph.blocks.size(), none) {
    std::vector<int> last(graph.blocks.size(), none);
    previous_.reserve(graph.instructions.size());
    for (int number = 0; number < length(graph.instructions); ++number)
      previous_.push_back(std::exchange(last[graph.instructions[number].block], number));
  }

  void restart(int instruction) {
    start_ = instruction;
    credit_ += wasted_visits_each;
    budget_ = credit_ > 0 ? max_visits : wasted_visits_each;
    open_.clear();
    add(previous_[instruction]);
  }

  void add(int instruction) {
    if (instruction == none || std::exchange(seen_[instruction], start_) == start_) return;
    if (!is_known(instruction))
      latest_[graph_.instructions[instruction].block] = {start_, instruction};
    open_.push_back(instruction);
    std::ranges::push_heap(open_);
  }

  void add_sender_of(int instruction) {
    const Instruction& receive = graph_.instructions[instruction];
    if (receives(receive.type)) add(graph_.tasks[receive.task].first);
  }

  /// Another block can learn that this instruction has run: by a message, or by waiting for it.
  void add_exit(int instruction) {
    int& last = last_exits_[graph_.instructions[instruction].block];
    last = std::max(last, instruction);
  }

  bool includes(int instruction) {
    if (last_exits_[graph_.instructions[instruction].block] < instruction) return false;
    const int budget = budget_;
    for (; !is_known(instruction) && !open_.empty() && open_[0] > instruction && budget_ > 0;
         --budget_) {
      std::ranges::pop_heap(open_);
      const int ancestor = open_.back();
      open_.pop_back();
      add(previous_[ancestor]);
      add_sender_of(ancestor);
      for (const int dependency : graph_.dependencies[ancestor]) add(dependency);
    }
    if (!is_known(instruction)) credit_ -= budget - budget_;
    return is_known(instruction);
  }

 private:
  static constexpr int max_visits = 512;
  /// In a large forest nearly every search is in vain, so those that fail share an allowance.
  static constexpr int wasted_visits_each = 8;

  struct Latest {
    int start = none;
    int instruction = none;
  };

  bool is_known(int instruction) const {
    const Latest& latest = latest_[graph_.instructions[instruction].block];
    return latest.start == start_ && latest.instruction >= instruction;
  }

  const InstructionGraph& graph_;
  std::vector<int> previous_;  // in the same block
  std::vector<int> seen_;
  std::vector<Latest> latest_;   // by block
  std::vector<int> last_exits_;  // by block
  std::vector<int> open_;        // a heap
  int start_ = none;
  int budget_ = 0;
  std::int64_t credit_ = 1 << 20;
};

}  // namespace

void place_dependencies(InstructionGraph& graph, Protocol protocol) {
  Hazards hazards(graph.source);
  Ancestors ancestors(graph);
  std::vector<int> waits;
  const auto wait_for_hazards = [&](int block) {
    for (const int hazard : std::views::reverse(hazards.found()))
      if (graph.instructions[hazard].block != block && !ancestors.includes(hazard)) {
        waits.push_back(hazard);
        ancestors.add_exit(hazard);
        ancestors.add(hazard);
      }
  };

  for (int number = 0; number < length(graph.instructions); ++number) {
    const Instruction& instruction = graph.instructions[number];
    waits.clear();
    ancestors.restart(number);
    hazards.begin(number);
    if (reads_src(instruction.type)) hazards.read(instruction.src, instruction.count);
    // Under LL and LL128 the runtimes load src before they wait for the message, so there the
    // message vouches only for the write.
    if (protocol != Protocol::simple && receives(instruction.type))
      wait_for_hazards(instruction.block);
    if (writes_dst(instruction.type)) hazards.write(instruction.dst, instruction.count);
    ancestors.add_sender_of(number);
    wait_for_hazards(instruction.block);
    std::ranges::sort(waits);
    graph.dependencies.append(waits);
    if (sends(instruction.type)) ancestors.add_exit(number);
  }
}

}  // namespace tutti
