// lower_to_plan verifies each plan that it returns, so these tests check the rest: that no link
// carries more than in the schedule, that plans are small, and that bad options are rejected.
#include <tutti/programs/registry.h>
#include <tutti/tests/compiler/plan/plans.h>
#include <tutti/tests/support/random_program.h>
#include <tutti/tests/support/reference_tensor.h>

#include <algorithm>
#include <map>

namespace tutti::test {
namespace {

/// The number of chunks that cross each directed link, keyed by sender and receiver.
using ChunksPerLink = std::map<std::pair<int, int>, int>;

ChunksPerLink chunks_per_link(const ExecutionPlan& plan) {
  ChunksPerLink loads;
  for (int rank = 0; rank < length(plan.ranks); ++rank)
    for (const PlanLevel& level : plan.ranks[rank].levels)
      for (const PlanOp& op : level.ops) {
        for (const Operand& source : op.sources) loads[{source.rank, rank}] += op.chunks.count;
        for (const Operand& target : op.targets) loads[{rank, target.rank}] += op.chunks.count;
      }
  std::erase_if(loads, [](const auto& load) { return load.first.first == load.first.second; });
  return loads;
}

/// Counts the transfers in the dataflow, which omits those whose data never reaches an output.
ChunksPerLink chunks_per_link(const Dataflow& dataflow) {
  ChunksPerLink loads;
  for (const DataflowGraph& graph : dataflow.graphs)
    for (const DataflowNode& node : graph.nodes)
      if (node.kind == DataflowNode::Kind::hop)
        loads[{graph.nodes[node.a].rank, node.rank}] += graph.chunks.count;
  return loads;
}

/// Counts all sends.
ChunksPerLink chunks_per_link(const Schedule& schedule) {
  ChunksPerLink loads;
  for (const Gpu& gpu : schedule.gpus)
    for (const ThreadBlock& block : gpu.blocks)
      for (const Step& step : block.steps)
        if (sends(step.type)) loads[{gpu.id, block.send_peer.value_or(none)}] += step.count;
  return loads;
}

int count_ops(const ExecutionPlan& plan) {
  int ops = 0;
  for (const RankPlan& rank : plan.ranks)
    for (const PlanLevel& level : rank.levels) ops += length(level.ops);
  return ops;
}

/// Checks that plan and dataflow load each link equally, in every mode and at three operand limits.
void check_every_lowering(const VerifiedSchedule& schedule) {
  REQUIRE((schedule.allows(false) || schedule.allows(true)));
  for (const bool in_place : {false, true}) {
    if (!schedule.allows(in_place)) continue;
    const Dataflow dataflow = build_dataflow(schedule, in_place);
    const ChunksPerLink loads = chunks_per_link(dataflow);
    for (LoweringOptions options : all_modes)
      for (const int limit : {2, 8, INT_MAX}) {
        options.max_sources = options.max_targets = limit;
        INFO(describe(options), ", in place: ", in_place);
        CHECK(chunks_per_link(lower_to_plan(schedule, dataflow, options)) == loads);
      }
  }
}

/// Calls `check(name, settings)` for each built-in program, in each in-place mode that it has.
template <class Check>
void for_each_built_in_program(int ranks, const Check& check) {
  REQUIRE(!all_programs().empty());
  for (const ProgramEntry& entry : all_programs()) {
    INFO(entry.name, " on ", ranks, " ranks");
    if (entry.name == "allreduce_ndv2") {
      if (ranks == 8) check(entry.name, {});
      continue;
    }
    for (const std::string setting : {"in_place=false", "in_place=true"}) {
      INFO(setting);
      check(entry.name, {setting});
    }
  }
}

TEST_CASE("every built-in program lowers in every mode, and keeps its link loads") {
  for (const auto& topology : {std::pair{1, "full:1"}, {3, "full:3"}, {8, "ndv4"}, {11, "full:11"}})
    for_each_built_in_program(
        topology.first, [&](const std::string& name, const std::vector<std::string>& settings) {
          const VerifiedSchedule schedule = built_in(name, topology.second, settings);
          check_every_lowering(schedule);
          CHECK(chunks_per_link(lowered(schedule, direct_access)) ==
                chunks_per_link(schedule.schedule()));
        });
}

TEST_CASE("random programs lower in every mode") {
  const int programs = std::max(trials(400), 1);
  for (int seed = 0; seed < programs; ++seed) {
    CAPTURE(seed);
    const RandomProgram program(seed);
    check_every_lowering(compiled(program.record(), program.options));
  }
}

TEST_CASE("random reshards lower in every mode") {
  const std::array<std::string, 3> topologies{"full:8", "ring:8", "ndv2"};
  const int reshards = std::max(trials(150), 1);
  for (int seed = 0; seed < reshards; ++seed) {
    Random random(seed);
    const Reshard reshard = random_reshard(random, 8).reshard;
    INFO(seed, ": ", to_string(reshard));
    check_every_lowering(
        compile_reshard(reshard, topologies[seed % 3], {.instances = random.one_in(4) ? 3 : 1}));
  }
}

TEST_CASE("a schedule that allows both in-place modes lowers in each") {
  const VerifiedSchedule schedule(
      sketch(R"(allreduce ngpus=2 nchunksperloop=1 inplace=1 outofplace=1
    gpu
    tb send=1 recv=1
    s i0
    rrc i0 o0
    gpu
    tb send=0 recv=0
    s i0
    rrc i0 o0)"));
  check_every_lowering(schedule);
  // In place, each rank must keep its sum in a slot until the peer has read its input.
  CHECK(lower_to_plan(schedule, build_dataflow(schedule, false), direct_access).levels == 1);
  CHECK(lower_to_plan(schedule, build_dataflow(schedule, true), direct_access).levels == 2);
}

TEST_CASE("an all-pairs allreduce is one operation per rank, or three levels if it is staged") {
  for (const std::string setting : {"in_place=false", "in_place=true"}) {
    INFO(setting);
    const VerifiedSchedule schedule = built_in("allreduce_allpairs", "full:8", {setting});
    const ExecutionPlan plan =
        lowered(schedule, {.access = AccessMode::direct, .max_sources = 8, .max_targets = 8});
    REQUIRE(count_ops(plan) == 8);
    for (const RankPlan& rank : plan.ranks) {
      CHECK(rank.slots.empty());
      CHECK(rank.levels.at(0).ops.at(0).sources.size() == 8);
      CHECK(rank.levels.at(0).ops.at(0).targets.size() == 8);
    }
    CHECK(lowered(schedule, staged_access).levels == 3);
    CHECK(lowered(schedule, staged_with_flags).levels == 3);
  }
}

TEST_CASE("a one-shot allreduce with flags is two levels of one operation each") {
  for (const std::string setting : {"in_place=false", "in_place=true"}) {
    INFO(setting);
    const ExecutionPlan plan =
        lowered(built_in("allreduce_oneshot", "full:8", {setting}), staged_with_flags);
    CHECK(plan.levels == 2);
    CHECK(count_ops(plan) == 16);
  }
}

TEST_CASE("instances add no levels, and no operations where their chunks are adjacent") {
  int merged = 0;
  const auto check = [&](const std::string& name, const std::vector<std::string>& settings) {
    const VerifiedSchedule one = built_in(name, "full:8", settings, {.instances = 1});
    const VerifiedSchedule three = built_in(name, "full:8", settings, {.instances = 3});
    for (const LoweringOptions& options : all_modes) {
      const ExecutionPlan single = lowered(one, options);
      const ExecutionPlan replicated = lowered(three, options);
      CHECK(replicated.levels == single.levels);
      // Each instance has its own run of a part's chunks. The copies of one chunk are therefore
      // adjacent only if a part had one chunk to begin with.
      if (single.collective.config().chunks == 1) {
        CHECK(count_ops(replicated) == count_ops(single));
        ++merged;
      } else {
        CHECK(count_ops(replicated) <= 3 * count_ops(single));
      }
    }
  };
  for_each_built_in_program(8, check);
  CHECK(merged >= 100);
}

TEST_CASE("a chain of 50,000 reductions lowers and verifies without recursion") {
  constexpr int rounds = 25'000;
  Collective collective("chain", {.ranks = 2});
  Sources sources{{.rank = 0}};
  sources.resize(1 + 2 * rounds, {.rank = 1});
  collective.expect(0, 0, sources);
  const Program program(collective);
  program.input().chunk(0, 0).send({.to = 0, .buffer = program.output()});
  for (int i = 0; i < 2 * rounds; ++i)
    program.input().chunk(1, 0).reduce({.into = 0, .buffer = program.output()});
  const ExecutionPlan plan =
      lowered(compiled(program), {.access = AccessMode::direct, .max_sources = 3});
  CHECK(plan.levels == rounds);
}

TEST_CASE("incompatible lowering options are rejected") {
  const VerifiedSchedule schedule = built_in("allgather_direct", "full:2");
  const auto error = [&](const LoweringOptions& options) {
    return error_of<InternalError>([&] { lowered(schedule, options); });
  };
  CHECK(error({.max_sources = 1}) == Containing("at least 2 sources"));
  CHECK(error({.max_targets = 0}) == Containing("at least 2 sources and 2 targets"));
  CHECK(error({.access = AccessMode::direct, .sync = SyncMode::flags}) == Containing("staged"));
  CHECK(error({.sync = SyncMode::flags, .initiator = Initiator::receiver}) == Containing("sender"));
}

TEST_CASE("the lowering throws if its plan does not match the schedule") {
  const VerifiedSchedule ring = built_in("allgather_ring", "full:4");
  const Dataflow other = build_dataflow(built_in("allgather_direct", "full:4"), false);
  CHECK(error_of<InternalError>([&] { lower_to_plan(ring, other, direct_access); }) ==
        Containing("invalid execution plan: "));
}

}  // namespace
}  // namespace tutti::test
