// Tests the steps, traffic and scratch of particular built-in programs, and program parameters.
#include <tutti/compiler/schedule/schedule.h>
#include <tutti/dsl/chunk_graph.h>
#include <tutti/programs/registry.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>
#include <tutti/topologies/catalog.h>

namespace tutti::test {
namespace {

TEST_CASE("allreduce_ndv2 needs 40 thread blocks per instance, on full:8 and on ndv2") {
  for (const char* topology : {"full:8", "ndv2"})
    for (const int instances : {1, 2, 3}) {
      const VerifiedSchedule verified =
          built_in("allreduce_ndv2", topology, {}, {.instances = instances});
      REQUIRE(verified.schedule().gpus.size() == 8);
      for (const Gpu& gpu : verified.schedule().gpus)
        CHECK(std::ssize(gpu.blocks) == 5 * instances);
      CHECK(verified.verdict().warnings.empty());
    }
  CHECK(error_of<ProgramError>([] { built_in("allreduce_ndv2", "full:4"); }) ==
        Containing("error: allreduce_ndv2 needs 8 ranks"));
}

TEST_CASE("scan compiles on thousands of ranks") {
  CHECK(built_in("scan", "full:2500", {"in_place=true"}).verdict().ok());
}

TEST_CASE("allreduce_ring on 8 ranks is 15 steps in one block, in place and out of place") {
  for (const char* topology : {"full:8", "ndv2"})
    for (const char* in_place_setting : {"in_place=true", "in_place=false"}) {
      const VerifiedSchedule verified = built_in("allreduce_ring", topology, {in_place_setting});
      REQUIRE(verified.schedule().gpus.size() == 8);
      for (const Gpu& gpu : verified.schedule().gpus) {
        REQUIRE(gpu.blocks.size() == 1);
        std::string types;
        for (const Step& step : gpu.blocks[0].steps) types += std::string(name(step.type)) + " ";
        CHECK(types == "s rrs rrs rrs rrs rrs rrs rrcs rcs rcs rcs rcs rcs rcs r ");
      }
      CHECK(verified.verdict().warnings.empty());
    }
}

TEST_CASE("broadcast_tree takes any root, and its root sends log2(n) times") {
  for (const auto& [topology, sends] :
       {std::pair{"full:1", 0}, {"full:5", 3}, {"full:16", 4}, {"ndv2", 3}})
    for (int root = 0; root < find_topology(topology).ranks(); ++root) {
      const VerifiedSchedule verified =
          built_in("broadcast_tree", topology, {"root=" + std::to_string(root)});
      CHECK(verified.schedule().root == root);
      CHECK(std::ssize(verified.schedule().gpus[root].blocks) == sends);
    }
}

std::size_t count_steps(const VerifiedSchedule& verified) {
  std::size_t steps = 0;
  for (const Gpu& gpu : verified.schedule().gpus)
    for (const ThreadBlock& block : gpu.blocks) steps += block.steps.size();
  return steps;
}

TEST_CASE("the benchmark's programs take no more steps than msccl-tools emits for them") {
  const auto steps = [](const char* program, const char* name, int nodes) {
    const Topology topology = find_topology(name, {.nodes = nodes});
    return count_steps(compile(find_program(program).record(topology), topology));
  };
  CHECK(steps("allreduce_ring", "full:128", 1) <= 32'640);
  CHECK(steps("allreduce_hierarchical", "full:8", 8) <= 9'088);
  CHECK(steps("alltoall_two_step", "full:8", 32) <= 194'304);
  CHECK(steps("alltoall_direct", "full:256", 1) <= 130'816);
}

/// The messages that one rank sends, and the total number of chunks in them.
struct RankTraffic {
  int messages = 0;
  int chunks = 0;
};

/// Returns each rank's traffic to other ranks, or only to other nodes if `between_nodes` is set.
std::vector<RankTraffic> traffic_of(const char* program, const Topology& topology,
                                    bool between_nodes) {
  std::vector<RankTraffic> sent(topology.ranks());
  const Program recorded = find_program(program).record(topology);
  for (const Operation& op : recorded.graph().operations)
    if (between_nodes ? topology.node_of(op.from.rank) != topology.node_of(op.to.rank)
                      : !op.is_local()) {
      ++sent[op.from.rank].messages;
      sent[op.from.rank].chunks += op.count;
    }
  return sent;
}

TEST_CASE("the multi-node programs send the documented network traffic") {
  const Topology cluster = find_topology("full:4", {.nodes = 3});
  for (const auto& [program, messages, chunks] : {std::tuple{"alltoall_two_step", 2, 8},
                                                  {"allreduce_hierarchical", 4, 4},
                                                  {"allgather_hierarchical", 2, 2}})
    for (const RankTraffic& sent : traffic_of(program, cluster, /*between_nodes=*/true)) {
      CHECK(sent.messages == messages);
      CHECK(sent.chunks == chunks);
    }
}

TEST_CASE("in allreduce_tree, no rank sends more than twice the buffer") {
  for (int ranks = 1; ranks <= 40; ++ranks)
    for (const RankTraffic& sent :
         traffic_of("allreduce_tree", full(ranks), /*between_nodes=*/false))
      CHECK(sent.chunks <= 4);
}

TEST_CASE("alltoall_direct needs scratch only in place, and reducescatter_ring never does") {
  const auto scratch = [](const char* program, const char* in_place_setting) {
    return built_in(program, "full:5", {in_place_setting})
        .schedule()
        .gpus[0]
        .declared(BufferKind::scratch);
  };
  CHECK(scratch("alltoall_direct", "in_place=false") == 0);
  CHECK(scratch("alltoall_direct", "in_place=true") == 5);
  CHECK(scratch("reducescatter_ring", "in_place=false") == 0);
  CHECK(scratch("reducescatter_ring", "in_place=true") == 0);
}

TEST_CASE("parameters are checked against their declarations") {
  const auto usage_error = [](const std::vector<std::string>& settings) {
    return error_of<UsageError>([&] { built_in("broadcast_tree", "full:2", settings); });
  };
  CHECK(!built_in("Broadcast_Tree", "full:2", {"IN_PLACE=False"}).schedule().in_place);
  CHECK(usage_error({"rot=1"}) == "error: unknown parameter 'rot'\nhelp: did you mean 'root'?");
  CHECK(usage_error({"root"}) ==
        "error: 'root' is not a parameter setting\nhelp: write NAME=VALUE");
  CHECK(usage_error({"root=one"}) == "error: root must be a 32-bit integer, not 'one'");
  CHECK(usage_error({"root=2"}) == "error: root=2 is not one of the ranks 0 to 1");
  CHECK(usage_error({"root=1", "root=0"}) == "error: root is set twice");
  CHECK(usage_error({"in_place=maybe"}) == "error: in_place is true or false, not 'maybe'");
  CHECK(error_of<ProgramError>([] { Params().integer("width"); }) ==
        Containing("reads the integer 'width', but does not declare it"));
}

}  // namespace
}  // namespace tutti::test
