// Tests each rule that mutation_test.cpp does not isolate, with one small invalid plan for each.
#include <tutti/tests/compiler/verify/plan/mutants.h>

#include <algorithm>

namespace tutti::test {
namespace {

Operand input_operand(int rank, int part = 0) { return {MemorySpace::input, rank, part}; }
Operand output_operand(int rank, int part = 0) { return {MemorySpace::output, rank, part}; }
Operand slot_operand(int rank, int index = 0) { return {MemorySpace::slot, rank, index}; }

PlanOp& first_op(ExecutionPlan& plan, int rank, int level = 0) {
  return plan.ranks.at(rank).levels.at(level).ops.at(0);
}

PlanUnderTest all_pairs(const LoweringOptions& options) {
  return {built_in("allreduce_allpairs", "full:3", {"in_place=false"}), options};
}

void switch_to_flags(ExecutionPlan& plan) {
  plan.options.sync = SyncMode::flags;
  for (RankPlan& rank : plan.ranks) {
    rank.exit_waits.clear();
    for (PlanLevel& level : rank.levels) {
      level.waits.clear();
      level.signals.clear();
    }
  }
}

TEST_CASE("a plan's header agrees with the schedule and with its ranks") {
  const PlanUnderTest subject = all_pairs(direct_access);
  const auto error_with = [&](const Collective& collective) {
    return subject.error_after([&](ExecutionPlan& plan) { plan.collective = collective; });
  };
  CHECK(error_with(allreduce({.ranks = 3, .chunks = 3})) == "nothing was thrown");
  CHECK(error_with(allreduce({.ranks = 3, .chunks = 6})) == Containing("is not the schedule's"));
  CHECK(error_with(reduce({.ranks = 3, .chunks = 3})) == Containing("is not the schedule's"));
  CHECK(error_with(allreduce({.ranks = 3, .chunks = 3, .in_place = true})) ==
        Containing("does not run in place"));
  CHECK(subject.error_after([](ExecutionPlan& plan) { plan.ranks.pop_back(); }) ==
        Containing("has 2 ranks"));
  CHECK(subject.error_after([](ExecutionPlan& plan) { ++plan.levels; }) ==
        Containing("declares 2 levels, but has 1"));
  CHECK(subject.error_after([](ExecutionPlan& plan) { plan.options.max_sources = 2; }) ==
        Containing("has 3 sources, but the limit is 2"));
  CHECK(subject.error_after([](ExecutionPlan& plan) { plan.options.max_targets = 2; }) ==
        Containing("has 3 targets, but must have 1 to 2"));
}

TEST_CASE("an operation names only memory that it may touch") {
  const PlanUnderTest subject = all_pairs(direct_access);
  CHECK(subject.error_after([](ExecutionPlan& plan) {
    first_op(plan, 1).targets[0] = input_operand(1);
  }) == Containing("rank 1, level 0, operation 0 writes input[0] of rank 1, which is read-only"));
  CHECK(subject.error_after([](ExecutionPlan& plan) { plan.options = staged_access; }) ==
        Containing("but access is staged [malformed]"));
  CHECK(subject.error_after([](ExecutionPlan& plan) { first_op(plan, 0).chunks.count = 2; }) ==
        Containing("partly overlap those of rank 0, level 0, operation 0"));
  CHECK(subject.error_after([](ExecutionPlan& plan) {
    first_op(plan, 0).sources[0] = output_operand(0);
  }) == Containing("reads output[0] of rank 0 before anything has written it [uninitialized]"));

  const PlanUnderTest broadcast(built_in("broadcast_chain", "full:2"), direct_access);
  CHECK(broadcast.error_after([](ExecutionPlan& plan) {
    first_op(plan, 0).sources[0] = input_operand(1);
  }) == Containing("names input[0] of rank 1, which does not exist"));
  const PlanUnderTest gather(built_in("gather_direct", "full:2"), direct_access);
  CHECK(gather.error_after([](ExecutionPlan& plan) {
    first_op(plan, 0).targets[0] = output_operand(1);
  }) == Containing("names output[0] of rank 1, which does not exist"));
}

TEST_CASE("a plan with flags has no signals, no direct access and no reads of a peer's slot") {
  CHECK(all_pairs(staged_access).kind_after(switch_to_flags) == "accepted");
  CHECK(all_pairs(direct_access).kind_after(switch_to_flags) == "call-boundary");
  CHECK(all_pairs(staged_loads).kind_after(switch_to_flags) == "call-boundary");
  CHECK(all_pairs(staged_access).kind_after([](ExecutionPlan& plan) {
    plan.options.sync = SyncMode::flags;
  }) == "malformed");
  CHECK(all_pairs(staged_with_flags).kind_after([](ExecutionPlan& plan) {
    plan.options.sync = SyncMode::signals;
  }) == "race");
}

TEST_CASE("waits that form a cycle deadlock, although each has its signal") {
  CHECK(all_pairs(direct_access).error_after([](ExecutionPlan& plan) {
    plan.ranks[0].levels[0].waits.push_back({.peer = 1, .level = 0});
    plan.ranks[1].levels[0].waits.push_back({.peer = 0, .level = 0});
  }) == Containing("rank 0, level 0 waits for rank 1, level 0, which is not a lower level"));
}

TEST_CASE("a signal or a credit that nobody waits for is malformed") {
  CHECK(all_pairs(staged_access).error_after([](ExecutionPlan& plan) {
    plan.ranks[0].levels[2].signals.push_back(1);
  }) == Containing("rank 0, level 2 signals rank 1, which does not wait for it [malformed]"));
  CHECK(all_pairs(direct_access).error_after([](ExecutionPlan& plan) {
    plan.ranks[0].credit_signals.push_back(1);
  }) == Containing("sends a credit that rank 1 does not wait for [malformed]"));
}

TEST_CASE("each slot is written once and read, next to those of the same writer and level") {
  const PlanUnderTest subject = all_pairs(staged_access);
  CHECK(subject.error_after([](ExecutionPlan& plan) {
    RankPlan& owner = plan.ranks[1];
    first_op(plan, 1, 2).targets.push_back(slot_operand(1, length(owner.slots)));
    owner.slots.push_back({.offset = owner.slot_chunks(), .writer = 1});
  }) == Containing("which nothing reads, so the store may land in a later call [slot-reuse]"));
  CHECK(subject.error_after([](ExecutionPlan& plan) {
    plan.ranks[1].slots.push_back({.offset = plan.ranks[1].slot_chunks()});
  }) == Containing("nothing writes or reads slot[4] of rank 1"));
  CHECK(subject.error_after([](ExecutionPlan& plan) {
    plan.ranks[0].levels[0].ops.push_back(first_op(plan, 0));
  }) == Containing("and so does rank 0, level 0, operation 0"));
  CHECK(subject.error_after([](ExecutionPlan& plan) {
    std::vector<PlanOp>& ops = plan.ranks[0].levels[2].ops;
    std::swap(ops[0].sources, ops[1].sources);
  }) == Containing("writes with other chunks"));

  const PlanUnderTest loads = all_pairs(staged_loads);
  CHECK(loads.error_after([](ExecutionPlan& plan) {
    ++plan.ranks[0].slots.at(1).offset;
    ++plan.ranks[0].slots.at(2).offset;
  }) == Containing("the slots of rank 0 that rank 0, level 0 writes are not adjacent"));
}

TEST_CASE("in place, a store to the output races with a peer's read of the input") {
  const auto store_at_once = [](ExecutionPlan& plan) {
    plan.levels = 1;
    for (int rank = 0; rank < 2; ++rank) {
      const PlanOp op{.sources = {input_operand(0), input_operand(1)},
                      .targets = {output_operand(rank)},
                      .divisor = 2};
      plan.ranks[rank] = {.levels = {{.ops = {op}, .signals = {1 - rank}}},
                          .exit_waits = {{.peer = 1 - rank}}};
    }
  };
  const auto one_shot = [](const std::string& setting) {
    return PlanUnderTest(built_in("allreduce_oneshot", "full:2", {setting}), direct_access);
  };
  CHECK(one_shot("in_place=false").kind_after(store_at_once) == "accepted");
  CHECK(
      one_shot("in_place=true").error_after(store_at_once) ==
      Containing("rank 1, level 0, operation 0 reads input[0] of rank 0, and is not ordered after "
                 "the write by rank 0, level 0, operation 0 [race]"));
}

TEST_CASE("in place, an input that is read after its output was written has the wrong value") {
  const PlanUnderTest subject(built_in("allreduce_oneshot", "full:2"), direct_access);
  CHECK(subject.kind_after([](ExecutionPlan& plan) {
    const auto sum = [](int rank) {
      return PlanOp{.sources = {input_operand(0), input_operand(1)},
                    .targets = {output_operand(rank)}};
    };
    plan.ranks[0] = {.levels = {{.ops = {sum(0)}, .signals = {1}}},
                     .exit_waits = {{.peer = 1, .level = 1}}};
    plan.ranks[1] = {.levels = {{.index = 1, .waits = {{}}, .ops = {sum(1)}, .signals = {0}}}};
  }) == "wrong-result");
}

TEST_CASE("correct data sent over a different link is a wrong result") {
  const PlanUnderTest subject(built_in("broadcast_chain", "line:3", {"in_place=true"}),
                              direct_access);
  CHECK(subject.error_after([](ExecutionPlan& plan) {
    const PlanOp op{.chunks = {0, plan.collective.config().chunks},
                    .sources = {input_operand(0)},
                    .targets = {output_operand(1), output_operand(2)}};
    plan.levels = 1;
    plan.ranks = {
        {.levels = {{.ops = {op}, .signals = {1, 2}}}}, {.exit_waits = {{}}}, {.exit_waits = {{}}}};
  }) == Containing("output[0] of rank 2: it has a hop from rank 0 to rank 2 where the schedule has "
                   "a hop from rank 1 to rank 2 [wrong-result]"));
}

TEST_CASE("an output without sources needs the identity, and an unspecified one stays untouched") {
  Collective collective("sparse", {.ranks = 1}, Parts{.input = 1, .output = 3});
  collective.expect(0, 0, {{.rank = 0}});
  collective.expect(0, 1, {});
  const PlanUnderTest subject(compiled(direct_program(collective)), direct_access);
  const auto error_with = [&](const std::vector<PlanOp>& ops) {
    return subject.error_after([&](ExecutionPlan& plan) { plan.ranks[0].levels[0].ops = ops; });
  };
  const PlanOp copy{.sources = {input_operand(0)}, .targets = {output_operand(0, 0)}};
  CHECK(error_with({copy, {.targets = {output_operand(0, 1)}}}) == "nothing was thrown");
  CHECK(error_with({copy}) == Containing("nothing writes chunk 0 of output[1] of rank 0"));
  CHECK(error_with({copy, {.sources = {input_operand(0)}, .targets = {output_operand(0, 1)}}}) ==
        Containing("where the schedule has the identity on rank 0"));
  CHECK(error_with({copy, {.targets = {output_operand(0, 1), output_operand(0, 2)}}}) ==
        Containing("writes output[2] of rank 0, which the collective leaves unspecified"));

  CHECK(subject.error_after([&](ExecutionPlan& plan) { plan.collective.expect(0, 2, {}); }) ==
        Containing("is not the schedule's"));
}

TEST_CASE("box_elements is the size of the boxes in a reshard, and 0 elsewhere") {
  const auto grow = [](ExecutionPlan& plan) { ++first_op(plan, 0).box_elements; };
  const PlanUnderTest reshard(
      compile_reshard({layout_of("6x4 | 2 | S(0)"), layout_of("6x4 | 2 | S(1)")}), staged_access);
  CHECK(reshard.error_after(grow) == Containing("moves boxes of 7 elements, but input["));
  CHECK(all_pairs(direct_access).error_after(grow) == Containing("is not a reshard"));

  // Rank 1 only relays, so its operation names slots and no box.
  const PlanUnderTest relay(
      compile_reshard({layout_of("6 | [0] | R"), layout_of("6 | [2] | R")}, "line:3"),
      staged_access);
  CHECK(relay.error_after([](ExecutionPlan& plan) { ++first_op(plan, 1).box_elements; }) ==
        Containing("another box size"));
}

}  // namespace
}  // namespace tutti::test
