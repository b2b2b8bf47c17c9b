// Applies one kind of mutation at every place in many plans. The lowering emits no redundant wait,
// signal or credit, so the verifier must reject each mutant, except one that only commutes a sum.
#include <tutti/tests/compiler/verify/plan/mutants.h>
#include <tutti/tests/support/random_program.h>

#include <algorithm>
#include <map>

namespace tutti::test {
namespace {

std::vector<PlanUnderTest> make_subjects() {
  std::vector<VerifiedSchedule> schedules;
  for (const char* name : {"allreduce_allpairs", "allreduce_oneshot", "allreduce_ring",
                           "allreduce_tree", "alltoall_direct", "broadcast_chain", "scan"})
    for (const std::string setting : {"in_place=false", "in_place=true"})
      schedules.push_back(built_in(name, "full:4", {setting}));
  schedules.push_back(
      compile_reshard({layout_of("6x5 | 2x2 | S(0),P"), layout_of("6x5 | 2x2 | R,S(1)")}));
  for (int seed = 0; seed < 12; ++seed) schedules.push_back(compiled(RandomProgram(seed).record()));

  std::vector<PlanUnderTest> subjects;
  for (const VerifiedSchedule& schedule : schedules)
    for (const LoweringOptions& options : all_modes) subjects.emplace_back(schedule, options);
  return subjects;
}

/// Calls `mutate(subject, rank)` for each rank of each plan. `mutate` returns the number of mutants
/// that it tried, and the total must be at least 50.
template <class Mutate>
void mutate_each_rank(const Mutate& mutate) {
  static const std::vector<PlanUnderTest> subjects = make_subjects();
  int mutants = 0;
  for (int number = 0; number < length(subjects); ++number)
    for (int rank = 0; rank < length(subjects[number].plan.ranks); ++rank) {
      INFO("subject ", number, " (", describe(subjects[number].plan.options), "), rank ", rank);
      mutants += mutate(subjects[number], rank);
    }
  CHECK(mutants >= 50);
}

/// The position of a level, which is valid in the plan and in any copy of it.
struct LevelAt {
  int rank = 0;
  int position = 0;

  auto& in(auto& plan) const { return plan.ranks[rank].levels[position]; }
};

struct OpAt {
  LevelAt level{};
  int position = 0;

  auto& in(auto& plan) const { return level.in(plan).ops[position]; }
};

template <class Mutate>
void mutate_each_level(const Mutate& mutate) {
  mutate_each_rank([&](const PlanUnderTest& subject, int rank) {
    int mutants = 0;
    for (int position = 0; position < length(subject.plan.ranks[rank].levels); ++position)
      mutants += mutate(subject, LevelAt{rank, position});
    return mutants;
  });
}

template <class Mutate>
void mutate_each_op(const Mutate& mutate) {
  mutate_each_level([&](const PlanUnderTest& subject, const LevelAt& level) {
    int mutants = 0;
    for (int position = 0; position < length(level.in(subject.plan).ops); ++position)
      mutants += mutate(subject, OpAt{level, position});
    return mutants;
  });
}

template <class List>
void erase_at(List& list, int position) {
  list.erase(list.begin() + position);
}

/// Redirects a wait to the peer's previous level, and makes that level signal it. Returns false if
/// the peer has no such level.
bool weaken_wait(ExecutionPlan& plan, int waiter, PlanWait& wait) {
  std::vector<PlanLevel>& levels = plan.ranks[wait.peer].levels;
  const auto awaited = std::ranges::find(levels, wait.level, &PlanLevel::index);
  if (awaited == levels.begin()) return false;
  PlanLevel& previous = *(awaited - 1);
  std::erase(awaited->signals, waiter);
  std::erase(previous.signals, waiter);
  previous.signals.push_back(waiter);
  wait.level = previous.index;
  return true;
}

TEST_CASE("a plan without one of its waits, or with a weaker one, has a race") {
  mutate_each_level([](const PlanUnderTest& subject, const LevelAt& level) {
    const int waits = length(level.in(subject.plan).waits);
    for (int i = 0; i < waits; ++i) {
      CHECK(subject.kind_after([&](ExecutionPlan& plan) { erase_at(level.in(plan).waits, i); }) ==
            "race");
      CHECK(subject.kind_after([&](ExecutionPlan& plan) {
        std::vector<PlanWait>& list = level.in(plan).waits;
        if (!weaken_wait(plan, level.rank, list[i])) erase_at(list, i);
      }) == "race");
    }
    return waits;
  });
}

TEST_CASE("a plan without one of its signals deadlocks") {
  mutate_each_level([](const PlanUnderTest& subject, const LevelAt& level) {
    const int signals = length(level.in(subject.plan).signals);
    for (int i = 0; i < signals; ++i)
      CHECK(subject.kind_after([&](ExecutionPlan& plan) { erase_at(level.in(plan).signals, i); }) ==
            "deadlock");
    return signals;
  });
}

TEST_CASE("without an exit wait, or with a weaker one, a rank leaves the call too early") {
  mutate_each_rank([](const PlanUnderTest& subject, int rank) {
    const int waits = length(subject.plan.ranks[rank].exit_waits);
    for (int i = 0; i < waits; ++i) {
      CHECK(subject.kind_after([&](ExecutionPlan& plan) {
        erase_at(plan.ranks[rank].exit_waits, i);
      }) == "call-boundary");
      CHECK(subject.kind_after([&](ExecutionPlan& plan) {
        std::vector<PlanWait>& list = plan.ranks[rank].exit_waits;
        if (!weaken_wait(plan, rank, list[i])) erase_at(list, i);
      }) == "call-boundary");
    }
    return waits;
  });
}

TEST_CASE("a missing credit wait lets a slot be overwritten, and a missing credit deadlocks") {
  mutate_each_rank([](const PlanUnderTest& subject, int rank) {
    const std::vector<int>& peers = subject.plan.ranks[rank].credit_waits;
    for (const int peer : peers) {
      CHECK(subject.kind_after([&](ExecutionPlan& plan) {
        std::erase(plan.ranks[rank].credit_waits, peer);
      }) == "slot-reuse");
      CHECK(subject.kind_after([&](ExecutionPlan& plan) {
        std::erase(plan.ranks[peer].credit_signals, rank);
      }) == "deadlock");
    }
    return length(peers);
  });
}

TEST_CASE("no operation can move to its rank's previous level") {
  std::map<std::string, int> kinds;
  mutate_each_op([&](const PlanUnderTest& subject, const OpAt& op) {
    // The mutant must stay well formed, with no empty level and the same layout of slots.
    const std::vector<Operand>& targets = op.in(subject.plan).targets;
    if (op.level.position == 0 || op.level.in(subject.plan).ops.size() == 1 ||
        std::ranges::count(targets, MemorySpace::slot, &Operand::space) > 0)
      return 0;
    ++kinds[subject.kind_after([&](ExecutionPlan& plan) {
      LevelAt{op.level.rank, op.level.position - 1}.in(plan).ops.push_back(op.in(plan));
      erase_at(op.level.in(plan).ops, op.position);
    })];
    return 1;
  });
  CHECK(kinds["race"] > 0);
  CHECK(kinds["deadlock"] > 0);
  CHECK(kinds["accepted"] == 0);
  CHECK(kinds["malformed"] == 0);
}

TEST_CASE("only the first two sources of an operation commute") {
  mutate_each_op([](const PlanUnderTest& subject, const OpAt& op) {
    const std::vector<Operand>& sources = op.in(subject.plan).sources;
    // A random program may reduce equal values, whose order does not matter.
    if (sources.size() < 3 || subject.plan.collective.kind() == CollectiveKind::custom) return 0;
    for (int i = 1; i < length(sources); ++i)
      CHECK(subject.kind_after([&](ExecutionPlan& plan) {
        std::swap(op.in(plan).sources[i - 1], op.in(plan).sources[i]);
      }) == (i == 1 ? "accepted" : "wrong-result"));
    return length(sources) - 1;
  });
}

TEST_CASE("changing an operation's divisor gives a wrong result") {
  mutate_each_op([](const PlanUnderTest& subject, const OpAt& op) {
    CHECK(subject.kind_after([&](ExecutionPlan& plan) { ++op.in(plan).divisor; }) ==
          "wrong-result");
    if (op.in(subject.plan).divisor > 1)
      CHECK(subject.kind_after([&](ExecutionPlan& plan) { op.in(plan).divisor = 1; }) ==
            "wrong-result");
    return 1;
  });
}

TEST_CASE("an operation needs each of its sources once, and each of its targets") {
  mutate_each_op([](const PlanUnderTest& subject, const OpAt& op) {
    const PlanOp& original = op.in(subject.plan);
    for (int i = 0; i < length(original.sources); ++i) {
      // A slot that has lost its only reader is reported before the results are.
      const std::string kind =
          subject.kind_after([&](ExecutionPlan& plan) { erase_at(op.in(plan).sources, i); });
      const bool is_slot = original.sources[i].space == MemorySpace::slot;
      CHECK_MESSAGE((kind == "wrong-result" || (is_slot && kind == "slot-reuse")), kind);
      CHECK(subject.kind_after([&](ExecutionPlan& plan) {
        op.in(plan).sources.push_back(original.sources[i]);
      }) == "wrong-result");
    }
    for (int i = 0; i < length(original.targets); ++i)
      CHECK(subject.kind_after([&](ExecutionPlan& plan) { erase_at(op.in(plan).targets, i); }) !=
            "accepted");
    return 1;
  });
}

TEST_CASE("replacing an input source with another rank's input is rejected") {
  mutate_each_op([](const PlanUnderTest& subject, const OpAt& op) {
    int mutants = 0;
    for (int i = 0; i < length(op.in(subject.plan).sources); ++i) {
      if (op.in(subject.plan).sources[i].space != MemorySpace::input) continue;
      if (subject.plan.ranks.size() == 1) continue;
      CHECK(subject.kind_after([&](ExecutionPlan& plan) {
        int& rank = op.in(plan).sources[i].rank;
        rank = (rank + 1) % length(plan.ranks);
      }) != "accepted");
      ++mutants;
    }
    return mutants;
  });
}

TEST_CASE("a slot with another offset, size or writer is malformed") {
  mutate_each_rank([](const PlanUnderTest& subject, int rank) {
    const int slots = length(subject.plan.ranks[rank].slots);
    for (int i = 0; i < slots; ++i) {
      const auto kind_after = [&](int StagingSlot::* field, int change) {
        return subject.kind_after(
            [&](ExecutionPlan& plan) { plan.ranks[rank].slots[i].*field += change; });
      };
      CHECK(kind_after(&StagingSlot::offset, -1) == "malformed");
      CHECK(kind_after(&StagingSlot::chunks, 1) == "malformed");
      CHECK(kind_after(&StagingSlot::writer, 1) == "malformed");
    }
    return slots;
  });
}

/// Every field of the plan that holds an index or a count.
std::vector<int*> integer_fields(ExecutionPlan& plan) {
  std::vector<int*> fields{&plan.levels};
  const auto add = [&](auto&... values) { (fields.push_back(&values), ...); };
  const auto add_op = [&](PlanOp& op) {
    add(op.chunks.first, op.chunks.count, op.divisor);
    for (Operand& source : op.sources) add(source.rank, source.index);
    for (Operand& target : op.targets) add(target.rank, target.index);
  };
  for (RankPlan& rank : plan.ranks) {
    for (PlanLevel& level : rank.levels) {
      add(level.index);
      for (PlanWait& wait : level.waits) add(wait.peer, wait.level, wait.step);
      std::ranges::for_each(level.signals, add);
      std::ranges::for_each(level.ops, add_op);
    }
    for (PlanWait& wait : rank.exit_waits) add(wait.peer, wait.level, wait.step);
    for (StagingSlot& slot : rank.slots) add(slot.offset, slot.chunks, slot.writer, slot.step);
    std::ranges::for_each(rank.credit_waits, add);
    std::ranges::for_each(rank.credit_signals, add);
  }
  return fields;
}

TEST_CASE("an extreme value in any field of a plan is rejected") {
  for (const LoweringOptions& options : all_modes) {
    PlanUnderTest subject(built_in("allreduce_ring", "full:3"), options);
    const int fields = length(integer_fields(subject.plan));
    REQUIRE(fields > 50);
    for (int field = 0; field < fields; ++field)
      for (const int value : {INT_MIN, -2, INT_MAX}) {
        INFO(describe(options), ": field ", field, " = ", value);
        CHECK(subject.kind_after([&](ExecutionPlan& plan) {
          *integer_fields(plan)[field] = value;
        }) != "accepted");
      }
  }
}

}  // namespace
}  // namespace tutti::test
